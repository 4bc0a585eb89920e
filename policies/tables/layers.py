"""The envelopes of several TOML files, each file laid over those before it."""

import re
from collections.abc import Iterator, Mapping
from functools import reduce

from pydantic import Field

from remit.policies.documents import Document, Place
from remit.policies.envelope import Envelope
from remit.policies.frozen import Frozen
from remit.policies.problems import refuse, suggest
from remit.policies.tables.compiler import compile_table, grants, placed_rules
from remit.policies.tables.form import EnvelopeTable, merge

LONGEST_LINE = 8
NAME = re.compile("[a-z0-9][a-z0-9_-]*")


class _File(Frozen):
    """The file's other tables are not ours to judge."""

    envelopes: dict[str, EnvelopeTable] = Field(default_factory=dict)


def tables_in(document: Document) -> Mapping[str, EnvelopeTable]:
    """The `[envelopes.*]` tables as written. Raises `Invalid`."""
    return document.parse(_File).envelopes


class Layers(Mapping[str, Envelope]):
    """Envelopes by name, each compiled when it is first asked for."""

    def __init__(self, tables: Mapping[str, EnvelopeTable]) -> None:
        self._tables = tables
        self._compiled: dict[str, Envelope] = {}

    def __getitem__(self, name: str) -> Envelope:
        if name not in self._compiled:
            self._compiled[name] = compile_table(self.table(name))
        return self._compiled[name]

    def __contains__(self, name: object) -> bool:
        return name in self._tables

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def table(self, name: str) -> EnvelopeTable:
        """The table with all that it inherits."""
        line = (self._tables[ancestor] for ancestor in reversed(self._line(name)))
        return reduce(lambda parent, child: merge(parent, child, whole_axes=True), line)

    def with_file(self, document: Document, may_amend: bool = False) -> "Layers":
        """These envelopes and the file's, which may extend them. Raises `Invalid`.

        A home file `may_amend`: its table merges into one of the same name. A workspace's may not.
        """
        added, tables = tables_in(document), dict(self._tables)
        for name, table in added.items():
            if name not in tables:
                tables[name] = table
            elif may_amend:
                tables[name] = merge(tables[name], table, whole_axes=False)
        layers = Layers(tables)
        taken = "this name is taken, and a workspace cannot redefine it. Extend it under a new one."
        refuse(
            document.problem(("envelopes", name, *place), message)
            for name in added
            for place, message in (
                [((), taken)] if name in self and not may_amend else layers._faults(name)
            )
        )
        # An amended group can leave the envelopes that extend it short of a quorum.
        refuse(
            document.problem(("envelopes",), f'envelope "{name}" inherits a fault: {message}')
            for name in (self if may_amend and any(t.approvers for t in added.values()) else ())
            for _, message in layers._approver_faults(name)
        )
        return layers

    def _line(self, name: str) -> list[str]:
        """The envelope and its ancestors. Raises `ValueError` with the fix."""
        line = [name]
        while parent := self._tables[line[-1]].extends:
            if parent not in self._tables:
                raise ValueError(f'unknown envelope "{parent}".{suggest(parent, self._tables)}')
            if parent in line:
                raise ValueError(f"{' extends '.join([*line, parent])}. Break the cycle.")
            if len(line) == LONGEST_LINE:
                raise ValueError(f"more than {LONGEST_LINE} envelopes in a line. Shorten it.")
            line.append(parent)
        return line

    def _approver_faults(self, name: str) -> Iterator[tuple[Place, str]]:
        """With what it inherits, since a group and the grant that names it may be in two tables."""
        table = self.table(name)
        guarded = [place for place, rule in placed_rules(table) if rule.approvers is not None]
        for place, grant in grants(table):
            if fault := grant.fault(table.approvers):
                yield (*place, fault[0]), fault[1]
            elif grant.approvers is not None and all(p[: len(place)] != place for p in guarded):
                yield place, "nothing here asks, so nobody approves. Remove the approvers."

    def _faults(self, name: str) -> Iterator[tuple[Place, str]]:
        if not NAME.fullmatch(name):
            yield (), "write the name in lower-case letters, digits, - and _."
        try:
            self._line(name)
        except ValueError as error:
            yield ("extends",), str(error)
        else:
            yield from self._approver_faults(name)
        table = self._tables[name]
        asking = {place for place, rule in placed_rules(table) if rule.action == "approve"}
        for place, grant in grants(table):
            if grant.grant is None:
                yield place, 'missing key "grant". Add it: an axis replaces its parent\'s whole.'
            elif grant.timeout == -1 and grant.on_timeout:
                yield (*place, "on_timeout"), "this ask never expires. Remove on_timeout."
            elif (grant.timeout or grant.on_timeout) and place != ("default_action",):
                asks = place in asking or any(p[: len(place)] == place for p in asking)
                if not asks:
                    yield place, "nothing here asks, so nothing can time out. Remove the timeout."
