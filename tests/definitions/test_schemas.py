import json
import tomllib
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from remit.definitions.declared.markdown import read_markdown
from remit.definitions.schemas import main, schemas
from remit.policies.shipped import SHIPPED_FILE

COMMITTED = Path(__file__).parents[2] / "schemas"


def faults(name, data):
    schema = json.loads((COMMITTED / f"{name}.schema.json").read_text())
    return [error.message for error in Draft202012Validator(schema).iter_errors(data)]


def test_the_committed_schemas_are_those_of_the_models(tmp_path):
    main([str(tmp_path)])
    fresh, kept = ({f.name: f.read_text() for f in d.iterdir()} for d in (tmp_path, COMMITTED))
    assert kept == fresh, "run: python -m remit.definitions.schemas schemas"


def test_each_is_a_sound_schema():
    for text in schemas().values():
        assert not list(
            Draft202012Validator(Draft202012Validator.META_SCHEMA).iter_errors(json.loads(text))
        )


def test_the_shipped_files_validate(site):
    library = site.library
    assert faults("agents-toml", tomllib.loads(SHIPPED_FILE.read_text())) == []
    for agent in library.agents():
        assert faults("chain", json.loads(agent.document.text)) == []
    for named in library.envelopes():
        assert faults("envelope", json.loads(named.text)) == []
    for name in ("planner", "reviewer"):
        front = read_markdown(library.sources[name].path).front
        assert faults("declaration", yaml.safe_load(front)) == []


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("chain", {"$schema": "x", "//": 1, "id": None, "tasks": []}, {"tasks": [{"id": "a"}]}),
        ("envelope", {"compute": {"maxTurns": 1}}, {"compute": {"//": "no comments here"}}),
        ("script", [{"text": "Hi"}], {"turns": [{"txt": "Hi"}]}),
        ("declaration", {"name": "a", "description": "b", "color": "red"}, {"name": "a"}),
        ("agents-toml", {"envelopes": {"x": {"shell": "deny"}}}, {"chain": {"main_rounds": 0}}),
    ],
)
def test_a_schema_takes_what_loads_and_refuses_what_does_not(name, good, bad):
    assert faults(name, good) == []
    assert faults(name, bad)
