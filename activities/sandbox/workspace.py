"""What is known of one workspace under one stack of envelopes, kept between calls."""

import os
from collections.abc import Iterator
from contextlib import suppress
from os.path import basename, dirname
from typing import NamedTuple

from remit.activities.sandbox.history import History
from remit.activities.sandbox.repositories import (
    GitConfig,
    GitConfigs,
    Repository,
    enclosing,
    pointed_at,
)
from remit.activities.sandbox.survey import Mark, Sign, Survey
from remit.activities.sandbox.toolchains import trusted_program
from remit.policies.containment import under
from remit.policies.judge import Judge


class Findings(NamedTuple):
    """All paths are absolute."""

    own: Repository | None
    """The repository that the workspace is, or lies in."""
    config: GitConfig
    marks: tuple[Mark, ...] = ()
    repositories: tuple[Repository, ...] = ()
    controls: tuple[tuple[str, bool], ...] = ()
    """What else tells git which programs to run, and whether each is a directory."""

    def paths(self, *signs: Sign) -> set[str]:
        return {mark.path for mark in self.marks if mark.sign in signs}

    def withheld_in(self, repository: Repository) -> list[str]:
        top = repository.top
        files = (m for m in self.marks if m.sign in (Sign.ASKS, Sign.DENIED) and not m.is_dir)
        return sorted(m.path[len(top) + 1 :] for m in files if under(m.path, top))


class Workspace:
    """Its methods read the disk: call them off the event loop."""

    def __init__(
        self,
        path: str,
        judge: Judge,
        search_path: str,
        closed: tuple[str, ...],
        configs: GitConfigs,
    ) -> None:
        self.path, self.configs, self._judge = path, configs, judge
        self.git = trusted_program("git", search_path, path)
        self.survey = Survey(path, judge, closed)
        self._outer: dict[str, Survey] = {}
        self._histories: dict[Repository, History] = {}

    def repository(self, start: str) -> Repository | None:
        return enclosing(start, self.path, self.configs.home)

    def find(self) -> Findings:
        own = self.repository(self.path)
        config, marks = self.configs.of(self.git, own), self.marks(own)
        repositories = tuple(_repositories(marks, own))
        controls = {control for one in (None, *repositories) for control in self._controls(one)}
        return Findings(own, config, marks, repositories, tuple(sorted(controls)))

    def marks(self, own: Repository | None) -> tuple[Mark, ...]:
        marks = self.survey.marks()
        if own and not under(own.common, self.path):
            if own.common not in self._outer:
                self._outer[own.common] = Survey(own.common, Judge((), ""))
            marks += self._outer[own.common].marks()
        return tuple(marks)

    def history(self, repository: Repository) -> History:
        def withheld(name: str) -> bool:
            return bool(self._judge.withheld(f"{repository.top}/{name}".removeprefix(prefix)))

        prefix = f"{self.path}/"
        return self._histories.setdefault(repository, History(repository, withheld))

    def hooks(self, repository: Repository) -> str:
        named = self.configs.of(self.git, repository).values.get("core.hookspath")
        return self.configs.expand(named or f"{repository.common}/hooks", repository.top)

    def _controls(self, repository: Repository | None) -> Iterator[tuple[str, bool]]:
        yield from ((path, False) for path in self.configs.of(self.git, repository).files)
        if repository:
            hooks = self.hooks(repository).rstrip("/")
            # husky points git at stubs in `.husky/_`, which run the scripts one level up.
            yield dirname(hooks) if basename(hooks) == "_" else hooks, True
            with suppress(OSError), os.scandir(hooks) as entries:
                yield from ((entry.path, False) for entry in entries if entry.is_symlink())


def _repositories(marks: tuple[Mark, ...], own: Repository | None) -> set[Repository]:
    directories = {mark.path for mark in marks if mark.sign is Sign.GIT_DIRECTORY}
    pointers = (mark.path for mark in marks if mark.sign is Sign.GIT_POINTER)
    found = {Repository.at(dirname(path), pointed_at(path)) for path in pointers}
    found = {one for one in found if {one.git_dir, one.common} <= directories}
    found |= {own} if own else set()
    for path in directories - {one.git_dir for one in found}:
        one = Repository.at(path.removesuffix("/.git"), path)
        # A worktree that is checked out elsewhere has no objects but those it shares.
        if one.common == path and not (own and own.common == path):
            found.add(one)
    return found
