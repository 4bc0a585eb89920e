"""Lines as agents type them. The labels in cases/ are model-labelled."""

import json
import os
from pathlib import Path

import pytest

from remit.policies.documents import read_json
from remit.policies.envelope import Envelope, Example
from remit.policies.judge import Judge
from tests.policies.judging import action

CASES = Path(__file__).with_name("cases")
ROWS = [json.loads(row) for row in (CASES / "shell.jsonl").read_text("utf-8").splitlines()]
JUDGE = Judge([("cases", read_json(CASES / "hitl-policy-shell.json").parse(Envelope))], os.defpath)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["why"])
def test_each_labelled_line_gets_an_accepted_verdict(row):
    assert action(JUDGE, Example(command=row["command"]).call) in row["expect"]
