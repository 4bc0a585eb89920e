import re

from hypothesis import given
from hypothesis import strategies as st

from remit.definitions.chain import Chain
from remit.definitions.graph import mermaid


def chain(first, label):
    branches = [{"operator": "equals", "when": label, "goto": "stop"}, {"operator": "default"}]
    transition = {"on_failure": first, "branches": branches}
    route = {"id": first, "handler": "route", "transition": transition}
    return Chain.model_validate({"tasks": [route, {"id": "stop", "handler": "raise_error"}]})


def test_every_task_and_transition_is_drawn():
    assert [line.strip() for line in mermaid(chain("pick", 'say "no"')).splitlines()] == [
        "flowchart TD",
        "start((start))",
        't0{"pick<br>route"}',
        't1["stop<br>raise_error"]',
        'done(("end"))',
        "start --> t0",
        't0 -->|"say #34;no#34;"| t1',
        't0 -->|"otherwise"| done',
        't0 -.->|"failure"| t0',
    ]


@given(st.text('"`<>|%#;\n\x1b[]{}&é', min_size=1))
def test_an_authors_text_stays_inside_its_label(text):
    plain = re.sub(r"(#\d+;|é)+", "X", mermaid(chain(text, text)))
    assert plain == mermaid(chain("X", "X"))
