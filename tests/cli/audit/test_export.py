import asyncio
import hashlib
import io
import json
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.cli.audit.verify import verify
from remit.store.audit import Link
from remit.store.ledger import Entry
from tests.approving import approve, guarded, keys, next_ask
from tests.harness import LAND, Terminal, call, calls, sh

ODD = "é \0 \u2028 \U0001f600"


@pytest.fixture(scope="module")
def made(_shared_home, tmp_path_factory):
    """A mission with a quorum's approval and a plain one."""
    (project := tmp_path_factory.mktemp("export") / "project").mkdir()
    remit, people = Terminal(_shared_home, project), keys(project.parent, "one", "two", "stranger")
    rules = [{"tool": "read_file", "action": "deny"}]
    turns = [sh("touch a"), call("write_file", path="b", content=ODD), call("read_file", path="b")]
    policy = guarded(*people[:2], quorum=2, more=rules)
    mission = remit.fire([*map(calls, turns), LAND], policy)
    ask = remit.ask(mission)
    approve(remit, ask, people[0]), approve(remit, ask, people[1])
    remit.respond(next_ask(remit, ask), "--approve", "--by", "third@desk")
    remit.wait(mission)

    async def add_more(client):
        # Repeats leave gaps in `seq`, and all of these follow the mission's end.
        late = [Entry(key=f"n{n % 3}", kind="notice", data={"text": ODD}) for n in range(5)]
        await asyncio.gather(*(client.ledger.append(mission, late[n:]) for n in range(5)))

    remit.use(add_more)
    return remit, mission, people, remit.ok("audit", "export", mission).out.splitlines()


def checked(lines, head=None):
    return verify(io.BytesIO("\n".join(lines).encode()), head)


def rebuilt(lines, change):
    """As someone would who knows the format: every hash is made anew."""
    *rows, _ = map(json.loads, lines)
    rows = change(rows) or rows
    head, entries = rows[1]["sha256"], [row for row in rows if row["type"] == "entry"]
    for row in entries:
        head = row["hash"] = Link(**row, mission=rows[0]["id"]).hash_after(head)
    lines = [*map(json.dumps, rows)]
    seal = hashlib.sha256("".join(lines).encode()).hexdigest()
    return [
        *lines,
        json.dumps({"type": "end", "entries": len(entries), "head": head, "sha256": seal}),
    ]


def data_of(rows, kind):
    return next(row["data"] for row in rows if row.get("kind") == kind)


def test_show_tells_what_was_permitted_and_done_and_who_agreed(made):
    remit, mission, (one, _, _), _ = made
    shown, told = (
        remit.ok("audit", "show", mission, "--json").json,
        remit.ok("audit", "show", mission),
    )
    assert [file["role"] for file in shown["files"]] == ["chain", "envelope"]
    assert shown["files"][1]["document"]["rules"][0]["quorum"] == 2
    decided = [(made["verdict"], made["rule"]) for made in shown["calls"]]
    assert decided[:3] == [
        ("approve", "rules[0]"),
        ("approve", "default_action"),
        ("deny", "rules[1]"),
    ]
    assert [ask["resolution"]["by"] for ask in shown["asks"]] == ["one and two", "third@desk"]
    assert shown["spend"] == remit.show(mission)["spend"]
    for words in (
        f"one (verified, {one.fingerprint})",
        "third@desk (person, unverified)",
        'test rules[1]: {"tool": "read_file", "action": "deny"}',
        shown["head"],
    ):
        assert words in told.out
    assert "\0" not in told.out + remit.ok("audit", "show", mission, "--files").out


def test_show_and_verify_do_without_the_secret_scanner(made):
    remit, mission, _, lines = made
    with patch("remit.activities.redaction.Redactor", side_effect=AssertionError):
        assert "do it" in remit.ok("audit", "show", mission).out
        remit.ok("audit", "verify", "-", stdin="\n".join(lines).encode())
    chain = remit.ok("audit", "show", mission, "--files", "--json").json["files"][0]
    assert chain["document"]["id"] == "test"


def test_an_export_verifies_with_no_stack_however_it_was_saved(made, tmp_path):
    remit, mission, _, lines = made
    offline = Terminal(tmp_path / "nobody", tmp_path)
    head = remit.ok("audit", "show", mission, "--json").json["head"]
    for ending, encoding in (("\n", "utf-8"), ("\r\n", "utf-8-sig")):
        (tmp_path / "saved").write_bytes((ending.join(lines) + ending).encode(encoding))
        result = offline.ok("audit", "verify", "saved", "--head", head.upper(), "--json").json
        assert (result["signatures"], result["unverified_answers"]) == (2, 1)
        assert (result["after_head"], result["redacted_files"]) == (0, [])
    (tmp_path / "cut").write_text("\n".join(lines[:-1]))
    cut = offline("audit", "verify", "cut")
    assert (cut.code, "cut short" in cut.err) == (1, True)
    assert offline("audit", "verify", "missing").code == 2
    assert not offline.home.exists()


def test_no_line_can_be_removed_repeated_or_moved_and_no_end_cut_off(made):
    lines = made[3]
    for n in range(len(lines)):
        assert not checked(lines[:n]).ok
        assert not checked(lines[:n] + lines[n + 1 :]).ok
        assert not checked(lines[: n + 1] + lines[n:]).ok
        assert not n or not checked([*lines[: n - 1], lines[n], lines[n - 1], *lines[n + 1 :]]).ok
    repeated = lines[5].replace('"kind"', '"kind": "other", "kind"', 1)
    assert checked([*lines[:5], repeated, *lines[6:]]).fault == "a key is repeated"


@given(st.data())
def test_no_character_can_be_changed(made, data):
    lines = list(made[3])
    number = data.draw(st.integers(0, len(lines) - 1))
    at, line = data.draw(st.integers(0, len(lines[number]) - 1)), lines[number]
    lines[number] = line[:at] + data.draw(st.sampled_from('07x"{')) + line[at + 1 :]
    try:
        same = json.loads(lines[number]) == json.loads(line)
    except ValueError:
        same = False
    assert checked(lines).ok == same


def test_a_rebuilt_chain_cannot_make_up_an_approval_and_differs_from_the_kept_head(made):
    _, _, (_, _, stranger), lines = made
    head = json.loads(lines[-1])["head"]
    assert checked(rebuilt(lines, lambda rows: None), head).ok

    def by_a_stranger(rows):
        vote = data_of(rows, "resolved")["votes"][1]
        vote.update(signature=stranger.sign(vote["statement"]), key=stranger.fingerprint)

    def by_one_alone(rows):
        answer = data_of(rows, "resolved")
        answer.update(votes=answer["votes"][:1], by="one")

    def with_other_arguments(rows):
        data_of(rows, "resolved").update(arguments={"command": "id # [redacted]"})

    for change, fault in [
        (by_a_stranger, "does not give the key"),
        (by_one_alone, "short of the quorum"),
        (lambda rows: data_of(rows, "resolved").update(by="three"), "did not sign"),
        (lambda rows: data_of(rows, "resolved").update(outcome="denied"), "no approver signed"),
        (lambda rows: data_of(rows, "resolved").update(text="gladly"), "that were signed"),
        (with_other_arguments, "that were signed"),
        (lambda rows: rows[0].update(id="0" * 12), "another mission's"),
        (lambda rows: data_of(rows, "notice").update(by="three"), "did not sign"),
        (lambda rows: data_of(rows, "ask").update(text="ls"), "not that of the call"),
        (lambda rows: data_of(rows, "ask").update(needs=[]), "leaves out the approvers"),
        (lambda rows: data_of(rows, "ask")["needs"][0].update(quorum=1), "not those of the pinned"),
        (lambda rows: data_of(rows, "call").update(ask="other"), "no signed approval"),
        (lambda rows: rows[3].update(text="{}"), "not the file that was pinned"),
        (lambda rows: rows[:-4], "stop before the mission's end"),
    ]:
        assert fault in checked(rebuilt(lines, change)).fault

    cut = rebuilt(lines, lambda rows: data_of(rows, "ask").update(text="ls", partial=True))
    assert any("not checked: the text of ask" in line for line in checked(cut).lines())

    reworded = rebuilt(lines, lambda rows: data_of(rows, "model").update(text="other words"))
    for quiet in (reworded, rebuilt(lines, lambda rows: rows[:-1])):
        assert checked(quiet).ok
        assert "rewritten or cut" in checked(quiet, head).fault
    assert checked(lines, json.loads(lines[-3])["hash"]).after_head == 1
