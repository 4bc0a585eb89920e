"""One round: missions are fired and answered under a rain of faults, and then checked."""

import itertools
import random
import shutil
import sys
import time
from collections import Counter, deque

from tests.chaos.blows import Blows
from tests.chaos.check import Shown, faults
from tests.chaos.enclosure import DISK, TOP
from tests.chaos.leftovers import leftovers
from tests.chaos.rigging import rig
from tests.chaos.stories import STORIES
from tests.chaos.user import User
from tests.harness import Terminal, eventually

_AT_ONCE = 16
_ACTS_A_MISSION = 2
"""A firing and an answer, which is a little under the mean."""
_STANDSTILL_S = 180


def play(seed, missions, blows, kinds, journal=True):
    """In the enclosure. Returns the faults found, with counts of what was done."""
    began, stderr = time.monotonic(), sys.stderr

    def log(text):
        print(f"{time.monotonic() - began:6.1f} {text}", file=stderr, flush=True)

    (TOP / "files/project").mkdir(parents=True)
    terminal = Terminal(DISK / "remit", TOP / "files/project")
    rig(terminal, journal)
    dealer = Blows(terminal.stack, seed, blows, kinds, missions * _ACTS_A_MISSION, log)
    user, names = User(terminal, seed, dealer.acted, log), _cast(seed, missions)
    user.prepare(names)
    dealer.start()
    try:
        found = list(_see_through(user, dealer, deque(names)))
        log("every mission has ended" if not found else found[0])
        dealer.hurry()
        while dealer.is_alive():
            user.look()
        dealer.check()
        found += _verdicts(user, terminal)
        found += [*leftovers(terminal.stack), *dict.fromkeys(user.crashes)]
    finally:
        for path in terminal.stack.home.state.glob("*.log"):
            shutil.copy(path, TOP)
    accounts = [errand.account for errand in user.errands.values()]
    return {
        "faults": found,
        "blows": Counter(dealer.dealt),
        "missions": Counter(e.name for e in user.errands.values() if e.account.mission),
        "answers": Counter(a.said[ask].kind for a in accounts for ask in a.acknowledged),
        "effects": sum(len(errand.lines()) - 1 for errand in user.errands.values()),
        "failed commands": user.failures,
    }


def _cast(seed, missions):
    """The first is always caught in the middle of an effect."""
    first, *others = STORIES
    names = list(itertools.islice(itertools.cycle(others), missions - 1))
    random.Random(seed).shuffle(names)
    return [first, *names]


def _see_through(user, dealer, waiting):
    going, held, progress, since = [], True, None, time.monotonic()
    while waiting or going:
        if waiting and len(going) < _AT_ONCE:
            going.append(user.fire(waiting.popleft()))
        missions = user.look()
        for errand in list(going):
            status = missions.get(errand.account.mission, {}).get("status", "open")
            if (refused := user.is_refused(errand)) or status != "open":
                going.remove(errand)
                waiting.extend([errand.name] * refused)
            elif held and "held" in errand.lines():
                held = not dealer.kill("worker")
        if progress != (progress := (len(waiting), len(going))):
            since = time.monotonic()
        elif time.monotonic() - since > _STANDSTILL_S:
            yield f"standstill: nothing has ended for {_STANDSTILL_S} s"
            return
        time.sleep(0.02 if waiting and len(going) < _AT_ONCE else 0.3)


def _verdicts(user, terminal):
    missions = eventually(user.look)
    acknowledged = {errand.account.mission for errand in user.errands.values()}
    for mission in missions.values():
        # Its firing failed half-way. It may run or not, but not against its envelope.
        if mission["status"] == "open" and not {mission["id"], mission["parent"]} & acknowledged:
            terminal("mission", "stop", mission["id"])
    for errand in user.errands.values():
        mission = errand.account.mission
        shown = _shown(user, mission) if mission in missions else None
        found = list(faults(errand.account, errand.lines(), shown))
        if errand.command and shown and shown.status != "open":
            found += _of_patch(user, errand)
        if found and shown:
            record = terminal("audit", "export", mission).out
            errand.workspace.with_suffix(".jsonl").write_text(record)
        yield from (f"{fault} ({errand.workspace.name}, {mission})" for fault in found)


def _shown(user, mission):
    head = eventually(lambda: user.read("mission", "show", mission))
    family = [head, *(user.read("mission", "show", child) for child in head["children"])]
    reports = [report["summary"] for one in family for report in one["reports"]]
    outcomes = {answer["ask"]: answer["outcome"] for one in family for answer in one["answers"]}
    return Shown(head["status"], head["reason"], reports, outcomes)


def _of_patch(user, errand):
    """A write run's effects are all in its patch, and none is in the user's checkout."""
    review = user.read("write", "review", errand.account.mission) or {}
    added = [line[1:] for line in review.get("patch", "").splitlines() if line.startswith("+")]
    if added[1:] != errand.lines()[1:]:
        yield f"lost: the patch has {added[1:]} of {errand.lines()[1:]}. {review.get('refusal')}"
    if (errand.workspace / "effects").read_text().split()[1:]:
        yield "ran without its verdict: the checkout was changed"
    errand.command.wait()
    if "Traceback" in (said := errand.workspace.with_suffix(".log").read_text()):
        yield f"crashed: remit write run: {said.splitlines()[-1]}"
