from tests.approving import approve, guarded, keys
from tests.cli.test_terminal import HOSTILE, Screen
from tests.harness import LAND, LOOP, calls, eventually, sh


def test_the_prompt_signs_for_all_of_a_cut_ask_and_names_stay_text(remit, tmp_path):
    one, two = keys(tmp_path, "one", "two")
    remit.env["REMIT_SIGNING_KEY"] = str(one.path)
    policy = guarded(one, {"name": HOSTILE, "keys": [two.line]}, quorum=2)
    turns = [calls(sh(f"true {'x' * 5000}; touch made")), LAND]
    screen = Screen(remit, "run", *remit.options(LOOP, turns, policy), "go")
    mission = screen.expect(": test under").split()[-1]
    assert "touch made" in screen.expect("Approve?")
    screen.type("y\n")
    screen.expect("needs 1 more of ops (so far: one)")

    signing = approve(remit, remit.ask(mission), two, "--reason", HOSTILE)
    assert "touch made" in signing.err
    screen.expect("landed: done")
    assert eventually(lambda: screen.process.poll() == 0)
    assert (remit.cwd / "made").exists()
    shown = remit.ok("audit", "show", mission), remit.ok("audit", "show", "--person", HOSTILE)
    for result in (signing, *shown):
        assert "a\\x1b[2K" in result.out
        assert not set(result.out) & set("\x1b\r\x9b\u202e\0\x07")
        assert "\nlanded" not in result.out
    export = remit.ok("audit", "export", mission).out.encode()
    checked = remit.ok("audit", "verify", "-", "--json", stdin=export).json
    assert (checked["signatures"], checked["fired_by_key"]) == (2, one.fingerprint)
