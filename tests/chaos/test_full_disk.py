from tests.acp.scripted import Scripted
from tests.chaos.blows import full_disk
from tests.chaos.enclosure import TOP, enclosed
from tests.harness import Terminal, eventually

HOME = TOP / "roomy/remit"


def launch_with_no_room():
    """Only the agents' homes are on the small disk, so the store and the log go on."""
    (TOP / "files/project").mkdir(parents=True)
    remit = Terminal(HOME, TOP / "files/project")
    agent, state = Scripted(remit, "land()"), remit.stack.home.state
    with full_disk():
        mission = agent.fire()
        eventually(lambda: "No space left" in (state / "worker.log").read_text())
    return remit.wait(mission)["status"]


def test_an_agent_that_cannot_be_launched_for_a_full_disk_is_once_there_is_room(tmp_path):
    assert enclosed(tmp_path, launch_with_no_room, disk=HOME / "state/agents") == "landed"
