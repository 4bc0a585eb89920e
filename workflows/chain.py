"""Runs a chain: task after task, until one leads to the end."""

from typing import Any

from remit.activities.requests import Ending, Notes, Outcome, Ref, RenderRequest, Token, literal
from remit.definitions.chain import END
from remit.definitions.flow import Flow, Step, first_match
from remit.store.ledger import Entry, Kind
from remit.workflows.calls import Calls, TaskFailed
from remit.workflows.control import Control, Ended, bookkeep
from remit.workflows.gate import Gate
from remit.workflows.state import Cursor, Progress

MAX_IDLE_STEPS = 10_000
_STEPS_BETWEEN_YIELDS = 500


class ChainRun:
    def __init__(
        self,
        flow: Flow,
        progress: Progress,
        cursor: Cursor,
        control: Control,
        gate: Gate,
        calls: Calls,
    ) -> None:
        self._flow, self._progress, self._cursor = flow, progress, cursor
        self._control, self._gate, self._calls = control, gate, calls

    async def run(self) -> Ref:
        """The last task's output. The cursor is left at that task."""
        cursor = self._cursor
        while True:
            self._control.check()
            step = self._flow.steps[cursor.task]
            try:
                output, token = await self._attempts(step)
                goto = self._follow(step, token)
            except TaskFailed as failed:
                output, goto = await self._fail(step, failed.error), step.on_failure
            self._gate.settle_all(but_reply=output.reply)
            if self._flow.debug:
                await self._note("task", {"next": goto or END, "output": output.type})
            self._progress.steps += 1
            self._hold(output)
            if goto in ("", END):
                return output
            await self._move(goto, output)

    async def _attempts(self, step: Step) -> tuple[Ref, Token | str]:
        cursor = self._cursor
        while True:
            try:
                cursor.working = cursor.working or await self._input(step)
                cursor.working, token = await self._handle(step, cursor.working)
            except TaskFailed as failed:
                if failed.final or cursor.attempt >= step.retries:
                    raise
                cursor.attempt, cursor.seconds = cursor.attempt + 1, 0
                self._control.check()
                continue
            if step.prints:
                await self._render("print_line", step, cursor.working)
            return cursor.working, token

    async def _input(self, step: Step) -> Ref:
        cursor = self._cursor
        value = cursor.variables.get(step.input_var) if step.input_var else cursor.value
        if value is None:
            raise TaskFailed(literal(f'input_var "{step.input_var}" has no value yet'))
        if step.prepares:
            return (await self._render("prepare_input", step, value)).value or value
        return value

    async def _handle(self, step: Step, value: Ref) -> tuple[Ref, Token | str]:
        cursor, key = self._cursor, str(self._progress.steps)
        if step.handler == "noop":
            return value, "noop"
        if step.handler == "tools":
            outcome = await self._calls.tool(step, cursor, f"{key}:t{cursor.attempt}", value)
            return _checked(outcome).value or value, outcome.token or "tools_executed"
        if step.handler == "execute_tool_calls" and value.type == "chat_history":
            ran = value.pending or cursor.attempt
            quiet = "noop" if value.empty else "no_calls_found"
            return await self._run_pending(step, value), "tools_executed" if ran else quiet
        if step.handler == "execute_tool_calls" or value.type == "nil":
            raise TaskFailed(literal(f"{step.handler} cannot take an input of type {value.type}"))
        if step.handler == "raise_error":
            raise TaskFailed((await self._render("read_as_text", step, value)).value or value)
        if step.handler == "route":
            outcome = await self._calls.model(step, cursor, key, value)
            return value, outcome.token or ""
        outcome = await self._calls.model(step, cursor, key, await self._run_pending(step, value))
        reply = outcome.value or value
        return reply, "tool_call" if reply.pending else "executed"

    async def _run_pending(self, step: Step, value: Ref) -> Ref:
        cursor = self._cursor
        while value.pending:
            self._control.check()
            outcome = await self._calls.tool(step, cursor, str(self._progress.steps), value)
            cursor.working = value = outcome.value or value
            self._hold(value)
            _checked(outcome)
        return value

    async def _render(self, activity: str, step: Step, value: Ref) -> Outcome:
        cursor = self._cursor
        names = cursor.variables if step.reads is None else step.reads
        request = RenderRequest(
            step=str(self._progress.steps),
            task=cursor.task,
            value=value,
            edges=cursor.edges,
            variables={name: cursor.variables[name] for name in names if name in cursor.variables},
        )
        return _checked(await self._control.work(activity, request, quick=True))

    def _follow(self, step: Step, token: Token | str) -> str:
        if isinstance(token, str):
            token = Token(branch=first_match(step.branches, token), excerpt=token)
        for number, branch in enumerate(step.branches):
            if number == token.branch or (
                branch.operator == "edge_traversed_at_least"
                and self._cursor.edges.get(branch.edge, 0) >= int(branch.when)
            ):
                return branch.goto
        defaults = [branch.goto for branch in step.branches if branch.operator == "default"]
        if defaults or not step.branches:
            return defaults[0] if defaults else END
        raise _derailed(
            f'no branch of task "{self._cursor.task}" matches its result "{token.excerpt}". '
            'Add a "default" branch'
        )

    async def _fail(self, step: Step, error: Ref) -> Ref:
        """What goes on to `on_failure`: as much as the task got done."""
        cursor = self._cursor
        await self._note("failed", {"next": step.on_failure}, error)
        if not step.on_failure:
            raise Ended(Ending(status="derailed", reason=error))
        cursor.variables |= {"last_error": error, f"{cursor.task}_error": error}
        return cursor.working or cursor.value

    async def _move(self, goto: str, output: Ref) -> None:
        cursor, progress = self._cursor, self._progress
        if (edge := f"{cursor.task}->{goto}") in self._flow.counted:
            cursor.edges[edge] = cursor.edges.get(edge, 0) + 1
        cursor.variables |= {cursor.task: output, "previous_output": output}
        cursor.task, cursor.value = goto, output
        cursor.attempt, cursor.working, cursor.seconds = 0, None, 0
        progress.idle_steps += 1
        if progress.idle_steps >= MAX_IDLE_STEPS:
            raise _derailed(
                f"{MAX_IDLE_STEPS} tasks in a row got no answer from a model or tool. "
                f'Give the loop through "{goto}" a way out'
            )
        if progress.idle_steps % _STEPS_BETWEEN_YIELDS == 0:
            await self._control.sleep(0.001)

    def _hold(self, value: Ref) -> None:
        if value.type == "chat_history":
            self._progress.history = value

    async def _note(self, kind: Kind, data: dict[str, Any], error: Ref | None = None) -> None:
        key = f"{self._progress.steps}:{kind}"
        entry = Entry(key=key, kind=kind, data={"task": self._cursor.task, **data})
        await bookkeep("record", Notes(entries=(entry,), error=error))


def _checked(outcome: Outcome) -> Outcome:
    if outcome.failure:
        raise TaskFailed(outcome.failure.error, outcome.failure.final)
    return outcome


def _derailed(reason: str) -> Ended:
    return Ended(Ending(status="derailed", reason=literal(reason)))
