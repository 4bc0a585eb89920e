"""The activity that runs a headless driver, once, from its task to its verdict."""

import asyncio
import json
import tempfile
from contextlib import suppress
from contextvars import ContextVar

from temporalio import activity

from remit.activities.budgets import Budgets
from remit.activities.headless.claude import Claude
from remit.activities.headless.codex import SCHEMA_FILE, Codex, strict_schema, version_objection
from remit.activities.headless.events import Concluded
from remit.activities.headless.requests import DriverRequest
from remit.activities.headless.tally import Tally
from remit.activities.hosting.launch import Berth, Launcher
from remit.activities.journal import Journal
from remit.activities.pinned import PinnedMission
from remit.activities.rendering import BRIEFING
from remit.activities.requests import Ending, Outcome, literal, was_stopped
from remit.activities.sandbox.job import Running, SandboxError
from remit.activities.sandbox.output import Capture
from remit.activities.tools.mission import Report
from remit.activities.values import Values, draft
from remit.definitions.external import Hosted
from remit.definitions.hosting import unenforceable
from remit.policies.compute import Spend
from remit.policies.durations import parse_duration
from remit.store.ledger import Entry, Ledger

ClearedDriver = tuple[PinnedMission, Hosted]
CLEARED_DRIVER: ContextVar[ClearedDriver] = ContextVar("cleared_driver")

_UNATTENDED = "Nobody can answer a question. Leave your changes uncommitted: a person reviews them."
_RESUMED = "You were stopped partway through. What you changed so far is in the workspace."
_INTERRUPTED = "the worker stopped while it ran, and it is not run twice. What it changed is kept"
_EXIT_S = 10


class Drivers:
    def __init__(
        self, launcher: Launcher, ledger: Ledger, journal: Journal, values: Values, budgets: Budgets
    ) -> None:
        self._launcher, self._ledger, self._journal = launcher, ledger, journal
        self._values, self._budgets = values, budgets

    async def clear(
        self, mission: PinnedMission, request: DriverRequest
    ) -> ClearedDriver | Outcome:
        """An `Outcome` means that the driver is not to run, or has run already."""
        agent = mission.charter.hosted
        if not (agent and agent.headless and mission.charter.writes):
            reason = literal("a headless driver runs only in a write run")
            return Outcome(ending=Ending(status="derailed", reason=reason))
        if entries := await self._ledger.under(mission.id, request.step):
            outcomes = {e.key: Outcome(**e.data["outcome"]) for e in entries if "outcome" in e.data}
            spent = sum((outcome.spent or Spend() for outcome in outcomes.values()), Spend())
            ended = Concluded("derailed", _INTERRUPTED)
            return outcomes.get(request.step) or await self._end(mission, request, spent, ended)
        if why := unenforceable(agent, mission.stacks[request.task].envelopes):
            return Outcome(ending=Ending(status="stuck", reason=literal(why)))
        return await self._budgets.refusal(mission, request, ("maxTokens",)) or (mission, agent)

    @activity.defn
    async def run_driver(self, request: DriverRequest) -> Outcome:
        mission, agent = CLEARED_DRIVER.get()
        tally = Tally(mission, request, self._journal, self._budgets)
        try:
            ended = await self._run(mission, agent, request, tally)
        except SandboxError as error:
            ended = Concluded("derailed", str(error))
        except asyncio.CancelledError:
            if not was_stopped():
                raise
            ended = Outcome()
        return await self._end(mission, request, tally.spent, ended)

    async def _run(
        self, mission: PinnedMission, agent: Hosted, request: DriverRequest, tally: Tally
    ) -> Concluded | Outcome:
        berth, driver = Berth.of(mission), Codex() if agent.profile == "codex" else Claude()
        if isinstance(driver, Codex) and (
            why := version_objection(await self._version(agent, berth))
        ):
            return Concluded("derailed", why)
        task = (await self._values.text(mission.id, request.value)).removesuffix(BRIEFING).strip()
        prompt = "\n\n".join([task, *[_RESUMED] * request.resumed, _UNATTENDED])
        stderr, notes = Capture(8000), list[str]()
        with tempfile.NamedTemporaryFile("w") as schema:
            print(json.dumps(strict_schema()), file=schema, flush=True)
            whole, binds = _with_args(agent, driver.args), {SCHEMA_FILE: schema.name}
            try:
                async with self._launcher.start(whole, berth, binds=binds) as running:
                    notes, draining = (
                        running.notes,
                        asyncio.create_task(stderr.drain(running.stderr)),
                    )
                    # It does nothing before it has its task, so this entry comes first.
                    data = {"text": f"started {agent.name}"}
                    entry = Entry(key=f"{request.step}/start", kind="agent", data=data)
                    if not await self._journal.note(mission.id, [entry]):
                        return Concluded("derailed", _INTERRUPTED)
                    running.stdin.write(prompt.encode())
                    running.stdin.write_eof()
                    ended = await _follow(running, driver, tally, agent.config.idle_timeout)
                    running.kill()
                    await draining
            finally:
                await tally.close(notes)
        if not isinstance(ended, str):
            return ended
        tail = bytes(stderr).decode(errors="replace").strip()
        return Concluded("derailed", ended + f". Its stderr ends: {tail}" * bool(tail))

    async def _version(self, agent: Hosted, berth: Berth) -> str:
        said = Capture(1000)
        async with self._launcher.start(_with_args(agent, ("--version",)), berth) as running:
            running.stdin.close()
            with suppress(TimeoutError):
                patience = parse_duration(agent.config.start_timeout)
                await asyncio.wait_for(said.drain(running.stdout), patience)
        return bytes(said).decode(errors="replace")

    async def _end(
        self, mission: PinnedMission, request: DriverRequest, spent: Spend, how: Concluded | Outcome
    ) -> Outcome:
        name, drafts, notes = mission.charter.chain.name, [], []
        if isinstance(how, Concluded):
            words = self._journal.excerpt(how.summary.strip() or "It said nothing.", 100_000)
            detail = self._journal.excerpt(how.notes, 100_000)
            whole = f"{words}\n\n{detail}".strip()
            landed, summary = how.status == "landed", words.partition("\n")[0][:4000]
            report = Report(
                summary=summary,
                kind="result" if landed else "blocker",
                detail=whole.removeprefix(summary).strip(),
            )
            notes.append(
                Entry(key=f"{request.step}/report", kind="report", data=report.model_dump())
            )
            drafts.append(draft(f"{request.step}/reason", whole if landed else f"{name}: {whole}"))
            how = Outcome(ending=Ending(status=how.status, reason=drafts[0].ref))
        outcome, data = how.model_copy(update={"spent": spent}), {"text": f"{name} has ended"}
        return await self._journal.settle(
            mission.id, request.step, "agent", data, outcome, request.spend, drafts, notes
        )


async def _follow(
    running: Running, driver: Claude | Codex, tally: Tally, idle: str
) -> Concluded | Outcome | str:
    """How it ended. Text is a fault of the program's."""
    while not tally.conclusion:
        try:
            line = await asyncio.wait_for(running.stdout.readline(), parse_duration(idle))
        except TimeoutError:
            return f"it was silent for {idle}"
        except ValueError:
            return "it printed a line of over 64 MiB"
        if not line:
            break
        try:
            events = list(driver.read(json.loads(line))) if line.startswith(b"{") else []
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return f"it printed what remit cannot read: {line[:200].decode(errors='replace')}"
        # Those of one line have all happened, whichever of them is the reason to stop.
        stop = next(filter(None, [await tally.add(event) for event in events]), None)
        # Tokens that are told with the result are counted, but leave nothing to stop or resume.
        if stop and not tally.conclusion:
            return stop
    try:
        code = await asyncio.wait_for(running.wait(), _EXIT_S)
    except TimeoutError:
        return tally.conclusion or "it closed its output with no result"
    return tally.conclusion or f"it exited with {code} and no result"


def _with_args(agent: Hosted, args: tuple[str, ...]) -> Hosted:
    return agent.model_copy(update={"config": agent.config.model_copy(update={"args": args})})
