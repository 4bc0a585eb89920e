"""What can come before each task of a chain, and what kind of value can reach it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from remit.definitions.chain import END, Chain, Task
from remit.policies.documents import Place

BUILT_IN = ("input", "previous_output", "last_error")

Kinds = set[Literal["text", "other"]]
"""Only text is ever refused for certain, by `execute_tool_calls`. A caller's input is other."""


class Edge(NamedTuple):
    source: int
    target: int
    place: Place
    """Within the source task."""
    failure: bool


class Routes:
    """Tasks are known by their position. Only what the first task leads to is analysed."""

    def __init__(self, chain: Chain) -> None:
        self.tasks = chain.tasks
        self.index = {t.id: n for n, t in reversed(list(enumerate(self.tasks))) if t.id != END}
        self.index.pop("", None)
        self.errors = {f"{name}_error": n for name, n in self.index.items()}
        self.leaving = [list(self._edges(n, task)) for n, task in enumerate(self.tasks)]
        self.order = self._search()
        self.arriving: dict[int, list[Edge]] = {n: [] for n in self.order}
        for edge in (edge for n in self.order for edge in self.leaving[n]):
            self.arriving[edge.target].append(edge)
        # Sets of tasks as bits: those that may have run earlier, and those that may have failed.
        self.ran: dict[int, int] = {}
        self.failed: dict[int, int] = {}
        self._trace()
        self.arrived: dict[int, Kinds] = {n: set() for n in range(len(self.tasks))}
        self.outputs: dict[int, Kinds] = {n: set() for n in range(len(self.tasks))}
        self._spread()

    def names(self) -> list[str]:
        return [*BUILT_IN, *self.index, *self.errors]

    def knows(self, name: str) -> bool:
        return name in self.index or name in self.errors or name in BUILT_IN

    def may_be_set(self, name: str, task: int) -> bool:
        """Whether a known variable can have a value when `task` starts."""
        if task not in self.ran or name in ("input", "previous_output"):
            return True
        if name in self.index and self.ran[task] >> self.index[name] & 1:
            return True
        if name in self.errors:
            return bool(self.failed[task] >> self.errors[name] & 1)
        return name == "last_error" and bool(self.failed[task])

    def given(self, n: int) -> Kinds:
        """What the task's handler is given."""
        task = self.tasks[n]
        if task.prompt_template:
            return {"text"}
        if task.input_var in ("", "previous_output"):
            return self.arrived[n]
        if task.input_var in self.index:
            return self.outputs[self.index[task.input_var]]
        return {"text"} if task.input_var.endswith("_error") else {"other"}

    def carried(self, edge: Edge) -> Kinds:
        if not edge.failure:
            return self.outputs[edge.source]
        return self.outputs[edge.source] | self.given(edge.source) | self.arrived[edge.source]

    def _edges(self, n: int, task: Task) -> Iterator[Edge]:
        if task.transition.on_failure in self.index:
            target = self.index[task.transition.on_failure]
            yield Edge(n, target, ("transition", "on_failure"), True)
        for b, branch in enumerate(task.transition.branches):
            if branch.goto in self.index and task.handler != "raise_error":
                yield Edge(n, self.index[branch.goto], ("transition", "branches", b, "goto"), False)

    def _search(self) -> list[int]:
        """The reachable tasks, in reverse postorder."""
        seen, finished, stack = {0}, [], [(0, iter(self.leaving[0]))]
        while stack:
            edge = next((e for e in stack[-1][1] if e.target not in seen), None)
            if edge is None:
                finished.append(stack.pop()[0])
            else:
                seen.add(edge.target)
                stack.append((edge.target, iter(self.leaving[edge.target])))
        return finished[::-1]

    def _trace(self) -> None:
        """Kosaraju's second pass, which meets each loop after everything that leads into it."""
        for first in self.order:
            if first in self.ran:
                continue
            loop, ran, failed = [first], 0, 0
            self.ran[first] = self.failed[first] = 0
            for member in loop:
                for source, _, _, failure in self.arriving[member]:
                    if source not in self.ran:
                        self.ran[source] = self.failed[source] = 0
                        loop.append(source)
                    ran |= self.ran[source] | 1 << source
                    failed |= self.failed[source] | failure << source
            for member in loop:
                self.ran[member], self.failed[member] = ran, failed

    def _spread(self) -> None:
        readers: dict[int | None, list[int]] = {}
        for n in self.order:
            readers.setdefault(self.index.get(self.tasks[n].input_var), []).append(n)
        self.arrived[0].add("other")
        pending, done = self.order[::-1], set()
        while pending:
            n = pending.pop()
            # The sets only grow, and each has two members at most, so a task is redone few times.
            if (state := (n, len(self.arrived[n]), len(self.given(n)))) in done:
                continue
            done.add(state)
            self.outputs[n] |= self._output(n)
            for edge in self.leaving[n]:
                self.arrived[edge.target] |= self.carried(edge)
            pending += [edge.target for edge in self.leaving[n]] + readers.get(n, [])

    def _output(self, n: int) -> Kinds:
        task = self.tasks[n]
        if task.handler in ("route", "noop", "raise_error"):
            return self.given(n)
        return {"text"} if task.handler == "tools" and task.output_template else {"other"}
