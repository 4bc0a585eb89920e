import pytest

from remit.policies.shipped import SHIPPED_FILE, shipped_envelopes
from remit.policies.tables.layers import Layers
from remit.policies.toml import read_toml
from remit.policies.vet import vet_tables
from remit.policies.wording import entries
from tests.policies.judging import action, call, line, read, shipped, verdict, write

CALLS = [
    read("src/a.py"),
    call("native-git.git_log"),
    read("api/.env.local"),
    write("src/a.py"),
    line("ls"),
    line("mkfs /dev/x"),
    call("native-git.git_commit", message="m"),
    call("mission.mission_start", intent="x"),
]
TABLE = {
    "read_only": "allow allow approve deny deny deny approve approve",
    "ask_always": "allow allow approve approve approve approve approve approve",
    "auto_edit": "allow allow approve allow approve approve approve approve",
    "default": "allow allow approve approve allow deny approve allow",
    "strict": "allow allow approve approve approve deny deny deny",
    "acpx": "allow allow deny deny deny deny deny deny",
}
QUARANTINED = """.ssh,.gnupg/x,.aws/x,.azure/x,.kube/x,.oci/x,.password-store/x,.electrum/x,
.bitcoin/x,.ethereum/keystore/x,.mozilla/x,.local/share/keyrings/x,Library/Keychains/x,
.config/gcloud/x,.config/doctl/x,.config/1Password/x,.config/Bitwarden/x,.config/keepassxc/x,
.config/chromium/x,.config/google-chrome/x,.config/BraveSoftware/x,wallet.dat,a.kdbx,.bash_history,
.zsh_history,.python_history,.netrc,.git-credentials,.npmrc,.pypirc,.docker/config.json,id_rsa,
id_dsa.bak,id_ecdsa,id_ed25519.pub,Library/Application Support/Google/Chrome/x,
Library/Application Support/Firefox/x,Library/Application Support/BraveSoftware/x"""
WALLED = """.git,.git/hooks/pre-commit,.remit/agents.toml,.config/autostart/x,
.config/systemd/user/x,Library/LaunchAgents/x,Library/LaunchDaemons/x,.bashrc,.zshrc,.kshrc,
.profile,.bash_profile,.zprofile,.bash_login,.zshenv,.crontab,crontab,.config/fish/config.fish,
hitl-policy-x.json,/etc/x,/usr/x,/bin/x,/sbin/x,/boot/x,/lib/x,/lib64/x,/opt/x,/System/x"""


@pytest.mark.parametrize("name", TABLE)
def test_each_shipped_envelope_gives_the_documented_verdicts(name):
    judge = shipped(name)
    assert " ".join(action(judge, each) for each in CALLS) == TABLE[name]
    assert judge.read_only == (name in ("read_only", "acpx"))


@pytest.mark.parametrize("name", TABLE)
def test_the_quarantine_and_the_wall_stand_in_all_six(name):
    judge = shipped(name)
    for path in (
        prefix + path for path in entries(QUARANTINED) for prefix in ("", "a/b/", "/home/u/")
    ):
        for judged in (read(path), write(path), call("native-fs-browse.stat_file", path=path)):
            assert action(judge, judged) == "deny", judged
    for path in entries(WALLED):
        assert action(judge, write(path)) == "deny", path


def test_the_lists_that_stand_twice_agree():
    table = shipped_envelopes().table
    assert table("auto_edit").files.write.deny_paths == table("default").files.write.deny_paths
    assert table("acpx").files.read.deny_paths == table("default").files.read.approve_paths
    assert table("strict").shell == table("default").shell.model_copy(
        update={"prefix_allowlist": ()}
    )


def test_budgets_and_agent_answers_are_as_documented():
    found = {
        name: (e.compute.max_tool_calls, e.compute.max_tokens, e.attention.allow_agent_answers)
        for name, e in shipped_envelopes().items()
    }
    assert found == dict.fromkeys(TABLE, (0, 0, False)) | {
        "default": (300, 2_000_000, True),
        "strict": (150, 1_000_000, False),
        "acpx": (150, 1_000_000, False),
    }


@pytest.mark.parametrize("workspace", ["/opt/app", "/home/u/.remit/worktrees/a"])
def test_a_workspace_may_lie_behind_the_wall(workspace):
    judge = shipped("auto_edit")
    assert action(judge, write(f"{workspace}/a.py"), workspace) == "allow"
    assert action(judge, write("../b.py"), workspace) == "deny"


def test_default_names_the_cause_of_an_ask():
    assert '"rm"' in verdict(shipped("default"), line("ls && rm -r build")).reason
    assert "$(" in verdict(shipped("default"), line("echo $(pwd)")).reason


def test_the_shipped_file_vets_clean():
    assert vet_tables(read_toml(SHIPPED_FILE), Layers({})) == []
