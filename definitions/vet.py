"""Vets files of every kind, one at a time or all that a workspace uses."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from remit.definitions.carveouts import CARVEOUTS_FILE, read_carveouts
from remit.definitions.declared.postures import bind, posture_envelope
from remit.definitions.declared.settings import Layer, layers_for, layers_of, settle, vet_layer
from remit.definitions.external import RunConfig
from remit.definitions.lookup import Library
from remit.definitions.places import Tier, entries, regular, walk
from remit.definitions.script import MAX_SCRIPT_BYTES, parse_script
from remit.definitions.sources import Source, is_markdown, is_tree
from remit.definitions.triggers import names_taken, resolve
from remit.definitions.vet_chain import vet_chain
from remit.policies.documents import Document, decode, parse_json, read_text
from remit.policies.problems import Invalid, Problem, suggest
from remit.policies.toml import read_toml
from remit.policies.vet import vet_envelope, vet_tables

Kind = Literal[
    "chain",
    "envelope",
    "declaration",
    "tree",
    "agents.toml",
    "script",
    "trigger",
    "carve-outs",
    "run config",
    "unknown",
]

_KEYS: dict[Kind, tuple[str, ...]] = {
    "chain": ("tasks",),
    "script": ("turns",),
    "trigger": ("listen_for",),
    "run config": ("transport",),
    "envelope": ("rules", "default_action", "compute", "attention", "network", "trusted_binaries"),
}
_PREFIXES: dict[Kind, str] = {"envelope": "hitl-policy", "chain": "chain-", "trigger": "trigger-"}
# Tells ours from other JSON in a directory, even when it does not parse.
_OURS = re.compile(
    r'"(?:handler|default_action|tool_calls|turns|listen_for)"\s*:|"action"\s*:\s*"(?:a|deny)'
)


class Vetted(NamedTuple):
    path: str
    kind: Kind
    problems: tuple[Problem, ...]

    @property
    def ok(self) -> bool:
        return all(problem.warning for problem in self.problems)


def vet_paths(paths: Iterable[Path], library: Library) -> list[Vetted]:
    """A directory stands for the files in it that look like remit's."""
    results: list[Vetted] = []
    for path in paths:
        try:
            if os.path.isdir(path) and not is_tree(path):
                results += (_vet_found(file, library) for file in _files(path))
            else:
                results.append(_vet(path, library))
        except Invalid as invalid:
            results.append(Vetted(str(path), "unknown", invalid.problems))
    return list(dict.fromkeys(results))


def vet_all(library: Library) -> list[Vetted]:
    """Every file of remit's home and of the workspace. What is shipped is left out."""
    paths = [
        path
        for tier, directory in library.directories.items()
        if tier != Tier.SHIPPED
        for path in entries(directory)
        if _is_ours(path) and not is_markdown(path)
    ]
    results = {str(path): _vet_found(path, library) for path in paths}
    for source in library.sources.values():
        if source.tier != Tier.SHIPPED and str(source.path) not in results:
            results[str(source.path)] = _vet_declared(source, library)
    for problem in (*library.passed_over(), *names_taken(library)):
        path = Path(problem.file)
        if problem.file not in results:
            unread = Vetted(problem.file, "unknown", ())
            results[problem.file] = _vet_found(path, library) if problem.warning else unread
        known = results[problem.file]
        results[problem.file] = known._replace(problems=(*known.problems, problem))
    return list(results.values())


def _files(path: Path) -> list[Path]:
    def enter(directory: Path) -> bool:
        is_venv = os.path.exists(directory / "pyvenv.cfg")
        return not (is_venv or directory.name in ("node_modules", "skills") or is_tree(directory))

    files = [file for file in walk(path, enter) if is_tree(file) or _is_ours(file)]
    if not files:
        raise Invalid(Problem("there is nothing to vet here. Name a file.", str(path)))
    return files


def _is_ours(path: Path) -> bool:
    if is_markdown(path):
        return "agents" in Path(os.path.abspath(path)).parts[-4:-1]
    if path.suffix != ".json":
        return path.name == "agents.toml"
    try:
        return _kind_by_name(path) != "unknown" or bool(_OURS.search(read_text(regular(path))))
    except Invalid:
        return False


def _kind_by_name(path: Path) -> Kind:
    if path.name == CARVEOUTS_FILE:
        return "carve-outs"
    return next(
        (kind for kind, start in _PREFIXES.items() if path.name.startswith(start)), "unknown"
    )


def _vet_found(path: Path, library: Library) -> Vetted:
    try:
        return _vet(path if is_tree(path) else regular(path), library)
    except Invalid as invalid:
        return Vetted(str(path), _kind_by_name(path), invalid.problems)


def _vet(path: Path, library: Library) -> Vetted:
    if path.suffix.lower() == ".md" or is_tree(path):
        return _vet_declared(library.source_at(path), library)
    if path.suffix.lower() == ".toml":
        return Vetted(str(path), "agents.toml", _caught(lambda: _vet_toml(path, library)))
    kind = _kind_by_name(path)

    def check() -> Iterable[Problem]:
        nonlocal kind
        if kind == "carve-outs":
            read_carveouts(regular(path))
            return ()
        text = read_text(path, MAX_SCRIPT_BYTES)
        document = parse_json(text, str(path))
        if kind not in ("envelope", "trigger"):
            kind = _kind_of(document.data) or kind
        if kind == "script":
            parse_script(document)
            return ()
        decode(text.encode(), str(path))  # only a script may be larger than the usual limit
        if kind == "run config":
            document.parse(RunConfig)
            return ()
        if kind == "trigger":
            return _vet_trigger(document, library)
        if kind == "unknown":
            marks = 'A chain has "tasks", an envelope "rules" and a script "turns".'
            return [document.problem((), f"this is no file that remit reads. {marks}")]
        return vet_chain(document) if kind == "chain" else vet_envelope(document)

    problems = _caught(check)
    return Vetted(str(path), kind, problems)


def _kind_of(data: object) -> Kind | None:
    if isinstance(data, list):
        return "script"
    keys = data.keys() if isinstance(data, dict) else set()
    if keys == {"version"}:
        return "envelope"
    return next((kind for kind, marks in _KEYS.items() if keys & set(marks)), None)


def _vet_declared(source: Source, library: Library) -> Vetted:
    kind: Kind = "tree" if is_tree(source.path) else "declaration"
    return Vetted(str(source.path), kind, _caught(lambda: library.load(source).warnings))


def _vet_trigger(document: Document, library: Library) -> Iterator[Problem]:
    yield from resolve(document, library).warnings
    if _kind_by_name(Path(document.source)) != "trigger":
        message = "`remit trigger sync` reads only files named trigger-*.json. Rename it."
        yield Problem(message, document.source, warning=True)


def _vet_toml(path: Path, library: Library) -> Iterator[Problem]:
    """A file in some `.remit/` is judged as a workspace's, and any other as the home's."""
    directory = Path(os.path.abspath(path)).parent
    is_home = directory.name != ".remit" or directory.resolve() == library.home.resolve()
    tier = Tier.HOME if is_home else Tier.WORKSPACE
    document = read_toml(path)
    parents = _caught(lambda: library.shelf.json_parents(document, tier))
    tables = _caught(lambda: vet_tables(document, library.shelf.layers(Tier(tier - 1)), is_home))
    yield from parents
    yield from (problem for problem in tables if problem.place not in {p.place for p in parents})
    declared = {n: s for n, s in library.sources.items() if s.path.suffix != ".json"}
    for layer in layers_of(tier, document):
        yield from vet_layer(layer)
        if not is_home:
            yield from _loosenings(layer, library)
        if layer.place:
            name, keys = str(layer.place[1]), layer.section.model_fields_set
            if name not in declared:
                message = f'no Markdown agent here is named "{name}".{suggest(name, declared)}'
                yield document.problem(layer.place, message, warning=True)
            elif not is_home and declared[name].tier != Tier.WORKSPACE and keys - {"policy"}:
                message = f'ignored but for policy: a workspace cannot alter "{name}". Copy it.'
                yield document.problem(layer.place, message, warning=True)


def _loosenings(layer: Layer, library: Library) -> list[Problem]:
    """What a workspace's `policy` asks for and does not get, under the default posture."""
    problems: list[Problem] = []
    name = str(layer.place[1]) if layer.place else ""
    above = layers_for(name, library.shelf, [], last=Tier.HOME)
    policy = settle(above, Tier.HOME).policy
    bind(posture_envelope("ask_always", policy, library.shelf), [layer], problems)
    return problems


def _caught(check: Callable[[], Iterable[Problem]]) -> tuple[Problem, ...]:
    problems: list[Problem] = []
    try:
        problems += check()
    except Invalid as invalid:
        problems += invalid.problems
    return tuple(dict.fromkeys(problems))
