"""What `run`, `mission fire`, `wait` and `stop` do once their arguments are read."""

import os
import signal
import sys
from pathlib import Path

from remit.cli.client import Detail, Remit, whoami
from remit.cli.orders import Order
from remit.cli.summary import write_summary
from remit.cli.text import one_line, say, say_json, say_result, tell
from remit.cli.views import envelope_of, model_of
from remit.cli.watching import Feed, Prompter, watch
from remit.definitions.answers import Ask
from remit.store.missions import Mission

EXIT_CODES = {"landed": 0, "derailed": 1, "stuck": 3, "abandoned": 4, "open": 5}
_STOP_S = 30
_CANCELLED_JOB_S = 5
"""GitHub kills a cancelled step 10 s after its first signal."""
_FIRED = 1
"""The `seq` of the entry that firing has told of already."""


async def launch(remit: Remit, order: Order) -> Mission:
    from remit.cli.firing import fire

    mission, missing_key, note = await fire(remit, order)
    if note:
        tell(one_line(note))
    tell(one_line(f"mission {mission.id}: {mission.agent} under envelope {envelope_of(mission)}"))
    if mission.backend:
        tell(one_line(f"model: {model_of(mission)}"))
    for warning in order.warnings:
        tell(one_line(warning))
    if missing_key:
        tell(f"{missing_key} is not set. The mission waits until you export it and run `remit up`.")
    if why := await remit.unserved(mission):
        tell(one_line(why))
    return mission


async def run(remit: Remit, order: Order, timeout: float | None, as_json: bool) -> int:
    return conclude(await see_through(remit, order, timeout), as_json)


async def see_through(remit: Remit, order: Order, timeout: float | None) -> Detail:
    """The mission lives no longer than this command, unless it waits on an ask."""
    # A signal that comes while it is being fired stops it as soon as it can be stopped.
    early: list[str] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _frame: early.append(signal.Signals(number).name))
    mission = await launch(remit, order)
    cause = early[0] if early else await attend(remit, mission, timeout, _FIRED)
    detail = await remit.detail(mission.id)
    asks = await _open_asks(remit, detail) if cause == "timeout" else []
    if cause and not asks and detail.status == "open":
        reason = "the run timed out" if cause == "timeout" else f"stopped by {cause}"
        hurried = cause != "timeout" and os.environ.get("CI")
        detail = await stop(remit, mission, reason, _CANCELLED_JOB_S if hurried else _STOP_S)
        tell(one_line(f"{detail.status}: {detail.reason}"))
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        write_summary(Path(path), detail, asks)
    return detail.model_copy(update={"asks": asks})


async def _open_asks(remit: Remit, detail: Detail) -> list[Ask]:
    """Its descendants' too: stopping it would withdraw them."""
    asks = list(detail.asks)
    for child in detail.children if detail.status == "open" else ():
        asks += await _open_asks(remit, await remit.detail(child))
    return asks


async def fire(remit: Remit, order: Order, wait: bool, timeout: float | None, as_json: bool) -> int:
    mission = await launch(remit, order)
    if wait:
        await attend(remit, mission, timeout, _FIRED)
        return conclude(await remit.detail(mission.id), as_json)
    if as_json:
        say_json(await remit.detail(mission.id))
    else:
        say(mission.id)
    return 0


async def attend(remit: Remit, mission: Mission, timeout: float | None, after: int) -> str | None:
    """Shows progress on stderr and, at a terminal, takes answers."""
    feed = Feed(sys.stderr)
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return await watch(remit, mission, feed, timeout, after)
    prompter = Prompter(remit, feed)
    try:
        return await watch(remit, mission, prompter, timeout, after)
    finally:
        prompter.close()


async def wait(remit: Remit, mission: Mission, timeout: float | None) -> Detail:
    after = (await remit.ledger.last(mission.id)).seq - 1
    await watch(remit, mission, None, timeout, after)
    return await remit.detail(mission.id)


async def stop(remit: Remit, mission: Mission, reason: str, patience: float = _STOP_S) -> Detail:
    await remit.stop(mission, f"{reason} ({whoami()})")
    if (detail := await wait(remit, mission, patience)).status != "open":
        return detail
    await remit.terminate(mission, f"{reason} ({whoami()}); its workflow had to be terminated")
    return await remit.detail(mission.id)


def conclude(detail: Detail, as_json: bool) -> int:
    if detail.status == "open":
        for ask in detail.asks:
            tell(one_line(f"waiting on ask {ask.id}: {ask.summary}"))
        if detail.unserved:
            tell(one_line(detail.unserved))
        tell(f"mission {detail.id} goes on. Follow it with `remit mission watch {detail.id}`.")
    if as_json:
        say_json(detail)
    elif detail.output not in (None, ""):
        say_result(detail.output)
    return EXIT_CODES[detail.status]
