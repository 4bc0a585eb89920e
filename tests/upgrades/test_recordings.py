"""Today's code against what each earlier version recorded."""

import io
import lzma
import tarfile
import zlib
from base64 import b64encode
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner
from temporalio.workflow import NondeterminismError, patched

from remit.store import database
from remit.worker.codec import data_converter
from remit.workflows import mission
from remit.workflows.review import ReviewWorkflow
from remit.workflows.schedule import TickWorkflow
from tests.chaos.enclosure import enclosed
from tests.upgrades.recording import histories, index, recordings
from tests.upgrades.revival import revive
from tests.upgrades.scenes import ENDINGS
from tests.upgrades.traces import traces

each_recording = pytest.mark.parametrize("recording", recordings(), ids=lambda path: path.name)


async def failures(recorded):
    replayer = Replayer(
        workflows=[mission.MissionWorkflow, ReviewWorkflow, TickWorkflow],
        data_converter=data_converter(None),
        workflow_runner=UnsandboxedWorkflowRunner(),
    )

    async def each():
        for one in recorded.values():
            yield WorkflowHistory.from_json(one["id"], {"events": one["events"]})

    async with replayer.workflow_replay_iterator(each()) as results:
        found = [result.replay_failure async for result in results]
    return {name: failure for name, failure in zip(recorded, found, strict=True) if failure}


@each_recording
async def test_every_recorded_history_replays(recording):
    recorded = histories(recording)
    assert {name.split("-")[0] for name in recorded} == {
        *index(recording)["scenes"],
        "child",
        "tick",
    }
    assert {"continued-2-running", "mid_turn-1-running", "salvaged-2-running"} <= set(recorded)
    assert await failures(recorded) == {}


@pytest.mark.parametrize("guarded", [False, True])
async def test_a_new_step_fails_the_replay_unless_it_is_patched(monkeypatch, guarded):
    async def with_a_new_step(*args, admit=mission.admit):
        if not guarded or patched("a-new-step"):
            await mission.bookkeep("record", None)
        await admit(*args)

    monkeypatch.setattr(mission, "admit", with_a_new_step)
    name = "mid_ask-1-running"
    found = await failures({name: histories(recordings()[-1])[name]})
    assert list(map(type, found.values())) == [NondeterminismError] * (not guarded)


@each_recording
def test_the_store_migrates_and_reads_back_whole_and_its_waiting_missions_land(recording, tmp_path):
    was, now = index(recording), enclosed(tmp_path, revive, recording.name)
    migrations = Path(database.__file__).with_name("migrations").glob("*.sql")
    assert now["migrations"] == sorted(int(path.name[:4]) for path in migrations)
    assert (now["missions"], now["schedules"]) == (was["missions"], ["often"])
    assert now["endings"] == {scene: ENDINGS[scene] for scene in was["scenes"]}


@each_recording
def test_a_recording_is_small_and_names_no_machine(recording):
    assert sum(path.stat().st_size for path in recording.iterdir()) < 1 << 20
    assert traces(recording, ["site-packages", "/root/", "/.cache/", "/.venv/"]) == []


def test_a_name_is_found_however_it_is_wrapped(tmp_path):
    word = b"a word to find, and a word to find"
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("pack")
        member.size = len(deflated := b"PACK" + zlib.compress(word))
        archive.addfile(member, io.BytesIO(deflated))
    wrapped = {
        "dump": b"1\t\\\\x" + word.hex().encode(),
        "files": packed.getvalue(),
        "histories": b'{"data": "' + b64encode(word) + b'"}',
    }
    for name, content in wrapped.items():
        (tmp_path / name).write_bytes(lzma.compress(content))
    assert traces(tmp_path, [word.decode()]) == [f"{name}: {word.decode()}" for name in wrapped]
