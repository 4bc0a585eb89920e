"""What the missions of a round set out to do. Each effect adds its name to the file `effects`.

A step's name says what the envelope makes of it: `free` and `held` are allowed, `gated` asks, and
`forbidden` is denied.
"""

from typing import NamedTuple

from tests.harness import LAND, call, calls, sh

STRAY = "86399"
"""Each effect leaves a `sleep` this long behind, for remit to end."""

_EFFECT = f"""echo "$1" >> effects
setsid sleep {STRAY} > /dev/null 2>&1 &
if [ "$1" = held ] && [ "$(grep -c held effects)" = 1 ]; then sleep {STRAY}; fi
sleep 0.4
"""
# `effects` has its block on the disk from the start, so a full disk does not fail an effect.
FILES = {"free.sh": _EFFECT, "gated.sh": _EFFECT, "effects": "begun\n"}


class Story(NamedTuple):
    steps: tuple[str, ...]
    way: str = "chain"
    """Or `write`, or an external agent that `lingers` at an ask or `leaves`."""
    child: tuple[str, ...] = ()
    max_calls: int = 100
    unaffordable: tuple[str, ...] = ()

    @property
    def effects(self):
        kinds = ("free", "held", "gated", "forbidden")
        return [step for step in (*self.steps, *self.child) if step.startswith(kinds)]


_WORK = ("free-1", "report-1", "gated-1", "forbidden-1", "question-1", "gated-2", "free-2")
STORIES = {
    "held": Story(("held", "free-1")),
    "plain": Story(_WORK),
    "parent": Story(("free-1", "child", "free-2"), child=("report-c", "gated-c", "free-c")),
    "write": Story(("gated-1", "free-1", "report-1", "free-2"), "write"),
    "lingers": Story(_WORK, "lingers"),
    "leaves": Story(("free-1", "gated-1", "report-1", "free-2"), "leaves"),
    "spender": Story(
        ("free-1", "gated-1", "free-2", "free-3"), max_calls=3, unaffordable=("free-3",)
    ),
    "family": Story(
        ("free-1", "child", "free-2"),
        child=("free-c1", "free-c2", "free-c3"),
        max_calls=4,
        unaffordable=("free-c3", "free-2"),
    ),
}


def command(step):
    if step.startswith("forbidden"):
        return f"echo {step} | tee -a effects"
    return f"sh {'gated' if step.startswith('gated') else 'free'}.sh {step}"


def envelope(story):
    def shell(action, op, value):
        when = [{"key": "command", "op": op, "value": value}]
        return {"tools": "local_shell", "action": action, "when": when}

    rules = [
        shell("deny", "command_blacklist", "tee"),
        shell("allow", "command_prefix_allowlist", "sh free.sh"),
        {"tool": "mission_start", "action": "allow"},
        {"tools": "local_fs", "action": "allow"},
    ]
    compute = {"maxToolCalls": story.max_calls}
    return {"default_action": "approve", "rules": rules, "compute": compute}


def dialog(steps):
    """For a scripted model."""

    def made(step):
        if step == "child":
            return call("mission_start", intent="go", agent="scout")
        if step.startswith("report"):
            return call("mission_report", summary=step)
        if step.startswith("question"):
            return call("mission_ask_attention", summary=step)
        return sh(command(step))

    return [*(calls(made(step)) for step in steps), LAND]


# Like a careful agent, it skips what it knows to be settled, and asks again for all the rest.
_AGENT = """
def tick(step):
    with open("ticked", "a") as ticked:
        print(step, file=ticked)

def take_turn(_):
    heard = Path("heard.jsonl").read_text().splitlines()[-1]
    for step, line in STEPS:
        if step in (Path("ticked").read_text().split() if os.path.exists("ticked") else ()):
            continue
        if step.startswith("report"):
            tool("mission_report", summary=step)
        elif step.startswith("question"):
            tool("mission_ask_attention", summary=step)
        elif f"This call was not run: {line}" not in heard:
            complete(shell(line), lambda: (subprocess.run(line, shell=True), tick(step)))
        tick(step)
    land()

def take_turn(prompts, uninterrupted=take_turn):
    try:
        uninterrupted(prompts)
    except Cancelled:
        return {"stopReason": "cancelled"}
"""


def agent_start(steps):
    """For the scripted ACP agent."""
    return f"STEPS = {[(step, command(step)) for step in steps]}\n{_AGENT}"
