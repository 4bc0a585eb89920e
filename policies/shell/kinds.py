"""The kind of a command, for grants: all its words, but for operands that are only data."""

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
_DESTROY_OR_CONNECT = re.compile(
    r"rm|unlink|shred|truncate|dd|mv|cp|ln|tee|install|chmod|chown|chgrp|kill|pkill|killall"
    r"|curl|wget|https?|nc|ncat|netcat|socat|telnet|s?ftp|scp|rsync"
)
_OPEN_SUBCOMMANDS = {"run", "exec", "x", "dlx", "eval", "shell", "tool", "config", "foreach"}
# The only commands whose operands may vary under a grant. A space ends each word.
_ANY_OPERANDS = re.compile(
    r"(?:cd|ls|cat|head|tail|wc|pwd|echo|printf|true|false|test|\[|[ef]?grep|rg|fd|find|sort|uniq"
    r"|cut|tr|diff|cmp|stat|file|du|df|tree|which|sleep|jq|mkdir|rmdir|touch|basename|dirname"
    r"|realpath|pytest|mypy|pyright|black|isort|flake8|pylint|eslint|prettier|jest|tsc|gofmt"
    r"|rustfmt|shellcheck|ruff (?:check|format)|vitest run|go (?:build|test|vet|fmt|list|doc)"
    r"|cargo (?:build|check|test|clippy|fmt|doc)|(?:npm|pnpm|yarn) (?:test|run [A-Za-z][\w:-]*)"
    r"|git (?:add|commit|status|log|diff|show|blame|grep|ls-files|rev-parse|switch)) ",
    re.ASCII,
)
_TAKE_TARGETS = {"make", "just", "rake", "gradle", "mvn"}
_NAME = re.compile(r"[A-Za-z][\w:-]{0,31}", re.ASCII)
# Too short to hold an attached value, which could be a password.
_OPTION = re.compile(r"--[\w-]{0,32}|-[A-Za-z]{0,6}|-[A-Za-z]?[0-9]{1,3}", re.ASCII)
_FORCES = re.compile(r"--force.*|--hard|--mirror|--delete|-[a-eg-z]*f[a-z]*|\+.*")


def kind_of(words: Sequence[str]) -> str | None:
    """`git commit -m …`, `make test`. None for a command that is approved only by itself.

    The options are part of the kind. Even one fewer can do more, as with `--dry-run`.
    """
    program, *rest = words
    name = program_name(program)
    if not (_NAME.fullmatch(name) or name == "[") or "/" in program or name in SHELLS:
        return None
    if _RUN_ANYTHING.fullmatch(name) or _DESTROY_OR_CONNECT.fullmatch(name):
        return None
    if dangerous_flags(words) or (name == "git" and any(map(_FORCES.fullmatch, rest))):
        return None
    options = [word for word in rest if word.startswith("-")]
    if known := _ANY_OPERANDS.match("".join(f"{word.replace(' ', '?')} " for word in words[:3])):
        lead, tail = known[0].split(), ["…"]
        options = [option.partition("=")[0] for option in options]
    else:
        operands = [word for word in rest if not word.startswith("-")]
        # Behind an option, a word may be that option's value, and so mean something else.
        if name not in _TAKE_TARGETS and operands != rest[: len(operands)]:
            return None
        if not all(map(_NAME.fullmatch, operands)) or not _OPEN_SUBCOMMANDS.isdisjoint(operands):
            return None
        lead, tail = [program, *operands], []
    if not all(map(_OPTION.fullmatch, options)):
        return None
    return " ".join([*lead, *sorted(set(options)), *tail])
