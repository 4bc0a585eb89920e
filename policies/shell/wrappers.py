"""Programs that run another program, and where in their words that one stands."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from remit.policies.shell.options import parse

SHELLS = {"sh", "bash", "rbash", "dash", "ash", "zsh", "ksh", "mksh", "fish"}
FIND_ACTIONS = {"-exec", "-execdir", "-ok", "-okdir"}

_BASH_ONLY = re.compile(r"&>|\|&|<<<|\$'|>&\s*[^\s0-9-]")


class Wrapper(NamedTuple):
    valued: str = ""
    """The options that take a value."""
    operands: int = 0
    """How many stand ahead of the program."""
    inert: str = ""
    """With one of these options it runs nothing."""
    script: str = ""
    """The value of one of these options is itself a command line."""


WRAPPERS = {
    "sudo": Wrapper(
        "-u -g -h -p -C -D -R -T -U -r -t --user --group --host --prompt --close-from --chdir "
        "--chroot --command-timeout --other-user --role --type",
        inert="-l -e --list --edit",
    ),
    "doas": Wrapper("-u -a -C"),
    "su": Wrapper("-c -s -g -G --command --shell --group", 1, script="-c --command"),
    "env": Wrapper(
        "-u -C -S -a --unset --chdir --split-string --argv0", script="-S --split-string"
    ),
    "command": Wrapper(inert="-v -V"),
    "builtin": Wrapper(),
    "exec": Wrapper("-a"),
    "nohup": Wrapper(),
    "setsid": Wrapper(),
    "nice": Wrapper("-n --adjustment"),
    "ionice": Wrapper("-c -n --class --classdata", inert="-p --pid"),
    "stdbuf": Wrapper("-i -o -e --input --output --error"),
    "time": Wrapper("-f -o --format --output"),
    "timeout": Wrapper("-s -k --signal --kill-after", 1),
    "watch": Wrapper("-n -q --interval --equexit"),
    "flock": Wrapper("-w -E -c --timeout --wait --conflict-exit-code", 1, script="-c"),
    "taskset": Wrapper("", 1, inert="-p --pid"),
    "chroot": Wrapper("--userspec --groups", 1),
    "busybox": Wrapper(),
    "xargs": Wrapper(
        "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars "
        "--process-slot-var"
    ),
}


class Wrapped(NamedTuple):
    start: int
    """The index of the inner program. Past the last word if there is none."""
    script: str = ""
    """A command line to run, to which the words from `start` are appended."""


def unwrap(name: str, words: Sequence[str]) -> Wrapped | None:
    """None if the wrapper only looks something up."""
    wrapper = WRAPPERS[name]
    valued = wrapper.valued.split()
    parsed = parse(words, valued)
    if parsed.has(*wrapper.inert.split()):
        return None
    start, options = parsed.end + wrapper.operands, parsed.options
    if name in ("su", "flock"):  # these take -c after their operand too
        later = parse(words[start - 1 :], valued)
        start, options = start - 1 + later.end, options + later.options
    while name in ("env", "sudo") and start < len(words):
        if words[start] != "-" and "=" not in words[start]:
            break
        start += 1
    script = next((value for option, value in options if option in wrapper.script.split()), "")
    if name == "watch" and not parsed.has("-x", "--exec"):
        return Wrapped(len(words), " ".join(words[start:]))
    return Wrapped(start, script)


def find_commands(words: Sequence[str]) -> Iterator[slice]:
    """The words of each `-exec`."""
    start = 0
    for at, word in enumerate(words):
        if not start and word in FIND_ACTIONS:
            start = at + 1
        elif start and (word == ";" or (word == "+" and words[at - 1] == "{}")):
            yield slice(start, at)
            start = 0
    if start:
        yield slice(start, len(words))


class ShellCall(NamedTuple):
    options: Sequence[str]
    letters: str
    """Its short options."""
    operand: int
    """The index of the script (with -c) or of the script's file. Past the last word if neither."""


def shell_call(words: Sequence[str]) -> ShellCall:
    at, letters = 1, ""
    while at < len(words) and words[at].startswith(("-", "+")):
        word, at = words[at], at + 1
        if word in ("-", "--"):
            break
        if word.startswith("--"):
            at += word in ("--rcfile", "--init-file")
        else:
            letters += word[1:]
            at += word.lower().count("o")
    return ShellCall(words[1:at], letters, at)


def reads_as_bash(shell: str, script: str) -> bool:
    """To dash, `a &>b c` runs `c`, and `$'` opens an ordinary quote."""
    return shell == "bash" or not _BASH_ONLY.search(script)
