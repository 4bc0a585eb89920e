"""The kind of a command, for grants: its program and subcommand, where those bound what it does."""

import re
from collections.abc import Sequence

from remit.policies.shell.flags import dangerous_flags, program_name
from remit.policies.shell.wrappers import SHELLS

_RUN_ANYTHING = re.compile(
    r"python|pypy3?|node(?:js)?|deno|bunx?|tsx|ts-node|ruby|irb|perl|php|lua(?:jit)?|Rscript|R|julia"
    r"|java|groovy|scala|tclsh|expect|pwsh|t?csh|[gmn]?awk|sed|ed|ex|n?vim?|emacs|gdb|lldb|sqlite3"
    r"|psql|mysql|npx|pnpx|uvx|pipx|ssh|script|tmux|screen|parallel|strace|ltrace|valgrind|nsenter"
    r"|unshare|bwrap|runuser|pkexec|chrt|systemd-run|xvfb-run|at|crontab"
)
# Under these programs `run` names one of the project's scripts. Under others it takes any code.
_RUN_SCRIPTS = {"npm", "pnpm", "yarn"}
_OPEN_SUBCOMMANDS = {"run", "exec", "x", "dlx", "eval", "shell", "tool", "config", "foreach"}
_NO_SUBCOMMAND = re.compile(
    r"cd|ls|cat|head|tail|wc|pwd|echo|printf|true|false|test|\[|[ef]?grep|rg|fd|find|sort|uniq|cut|tr"
    r"|diff|cmp|stat|file|du|df|tree|which|date|sleep|jq|tee|mkdir|rmdir|touch|cp|mv|rm|ln|chmod"
    r"|basename|dirname|realpath|pytest|mypy|pyright|black|isort|flake8|pylint|eslint|prettier|jest"
    r"|tsc|gofmt|rustfmt|shellcheck"
)
_ONE_LEVEL = {"git", "go", "cargo", "pip", "ruff", "vitest", "terraform", "mkdocs", *_RUN_SCRIPTS}
_TWO_LEVELS = {
    "stash",
    "remote",
    "worktree",
    "submodule",
    "bisect",
    "reflog",
    "mod",
    "state",
    "run",
}
_TAKE_TARGETS = {"make", "just", "rake", "gradle", "mvn"}
_NAME = re.compile(r"[A-Za-z][\w:-]{0,31}", re.ASCII)
_FORCES = re.compile(r"--force.*|--hard|--mirror|--delete|-[a-eg-z]*f[a-z]*|\+.*")


def kind_of(words: Sequence[str]) -> str | None:
    """`git commit`, `npm run build`, `mkdir`. None for a command that could do anything."""
    program, *rest = words
    name = program_name(program)
    if "/" in program or name in SHELLS or _RUN_ANYTHING.fullmatch(name) or dangerous_flags(words):
        return None
    if _NO_SUBCOMMAND.fullmatch(name):
        return program
    if name == "git" and any(map(_FORCES.fullmatch, rest)):
        return None
    operands = [word for word in rest if not word.startswith("-")]
    if name in _TAKE_TARGETS:
        subcommand = operands
    else:
        one = name in _ONE_LEVEL and _TWO_LEVELS.isdisjoint(operands[:1])
        subcommand = operands[: 1 if one else 2]
        # Behind an option, a word may be that option's value, with the subcommand yet to come.
        if subcommand != rest[: len(subcommand)]:
            return None
    open_ended = _OPEN_SUBCOMMANDS - ({"run"} if name in {*_RUN_SCRIPTS, "vitest"} else set())
    if not all(map(_NAME.fullmatch, subcommand)) or not open_ended.isdisjoint(subcommand):
        return None
    return " ".join([program, *subcommand])
