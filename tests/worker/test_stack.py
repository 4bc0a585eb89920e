import asyncio
import json
import os
import shutil
import socket
import threading

import pytest

from remit.worker.stack.programs import Unavailable
from tests.harness import ASK_ALL, LAND, Terminal, alive, calls, eventually, processes_with, sh

PARTS = ("worker", "temporal", "postgres")


def pids(terminal):
    status = terminal.ok("status", "--json").json
    return [status[part]["pid"] for part in PARTS]


@pytest.mark.long
def test_commands_that_start_at_once_get_one_stack(own):
    assert pids(own) == [None] * 3
    racing = [own.spawn("up", "--json") for _ in range(4)]
    seen = [json.loads(process.communicate(timeout=120)[0]) for process in racing]
    assert all(status == seen[0] for status in seen)
    assert len(processes_with(f"remit.worker.stack\0{own.home}\0")) == 1
    running = pids(own)
    assert all(map(alive, running))
    assert (own.home / "state").stat().st_mode & 0o077 == 0

    assert own.ok("doctor").out.count("ok ") >= 5
    own.ok("down")
    assert (pids(own), any(map(alive, running))) == ([None] * 3, False)


@pytest.mark.long
def test_a_waiting_mission_goes_on_after_down_though_its_port_and_pids_were_taken(own):
    mission = own.fire([calls(sh("touch a")), LAND], ASK_ALL)
    ask = own.ask(mission)
    address = own.ok("status", "--json").json["temporal"]["address"]
    own.ok("down")
    for part in PARTS:
        (own.home / "state" / f"{part}.pid").write_text(str(os.getpid()))
    with socket.create_server(("127.0.0.1", int(address.split(":")[1]))):
        assert own.respond(ask, "--approve").code == 0
        assert own.wait(mission)["status"] == "landed"
    assert own.ok("status", "--json").json["temporal"]["address"] != address


def test_temporal_keeps_a_port_that_its_dying_server_still_holds(own):
    home = own.stack.home
    home.create()
    own.stack.temporal.choose_port()
    dying = socket.create_server(("127.0.0.1", port := home.temporal_port))
    threading.Timer(0.1, dying.close).start()
    own.stack.temporal.choose_port()
    assert home.temporal_port == port


def test_a_temporal_that_has_just_died_is_an_outage_and_no_traceback(own):
    own.stack.home.create()
    own.stack.home.save("codec.key", bytes(32))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        own.stack.home.save("temporal.port", str(deaf.getsockname()[1]).encode())
        with pytest.raises(Unavailable, match="Temporal does not answer"):
            asyncio.run(own.stack.connect())


@pytest.mark.long
def test_a_home_with_a_long_and_odd_path_works_and_deleting_it_ends_the_stack(tmp_path):
    terminal = Terminal(tmp_path / ("a long, 'odd' $name " * 8) / "é", tmp_path)
    try:
        assert terminal.ok("mission", "list", "--json").json == []
        running = pids(terminal)
        shutil.rmtree(terminal.home.rename(tmp_path / "gone"), ignore_errors=True)
        eventually(lambda: not any(map(alive, running)))
    finally:
        terminal.stack.down()
