"""A script: runs each argv on stdin among stub programs, and prints what ran and what was written.

Its caller puts it in a sandbox, where a damaged line can write nowhere but in a scratch directory.
"""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

LOG = 9
REPORT = f'printf "%s\\0" "$#" "$name" "$input" "$@" >&{LOG}'
READ = 'while IFS= read -r l || [ -n "$l" ]; do input="$input$l|"; done'
STUBS = {
    "ok": REPORT,
    "bad": REPORT,
    "git": REPORT,
    "unknown": f"name=$1; shift; {REPORT}",
    "no": f"{REPORT}; exit 1",
    "eat": f"{READ}; {REPORT}",
}


def set_up(home):
    (home / "bin").mkdir()
    for name, body in STUBS.items():
        (home / "bin" / name).write_text(f"#!/bin/sh\nname={name}\n{body}\n")
        (home / "bin" / name).chmod(0o755)
    for name in ("bash", "sh", "env", "timeout"):
        (home / "bin" / name).symlink_to(shutil.which(name))
    # A name that is no stub is reported too, but not by bash, whose writes can interleave.
    (home / "rc").write_text('command_not_found_handle() { exec unknown "$@"; }')
    return {"PATH": f"{home}/bin", "BASH_ENV": f"{home}/rc", "HOME": "/no", "LC_ALL": "C.UTF-8"}


def run(argv, environment, work):
    (work / "in").write_text("text\n")
    reader, writer = os.pipe()
    os.dup2(writer, LOG)
    os.close(writer)
    process = subprocess.Popen(
        argv,
        cwd=work,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        pass_fds=[LOG],
        start_new_session=True,
    )
    os.close(LOG)
    log = b""
    while select.select([reader], [], [], 30)[0] and (more := os.read(reader, 1 << 16)):
        log += more
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    complaint = process.communicate()[1]
    os.close(reader)
    written = [path.name for path in work.iterdir() if path.name != "in"]
    written += ["in"] if (work / "in").read_bytes() != b"text\n" else []
    for name in written:
        (work / name).unlink()
    # With `|&` a shell's error message is a stub's input.
    complained = bool(complaint) or b"sh: " in log
    return {"ran": sorted(records(log)), "written": written, "complained": complained}


def records(log):
    fields = log.decode(errors="replace").split("\0")[:-1]
    while fields:
        count, name, stdin, *fields = fields
        yield [name, *fields[: int(count)]], stdin
        fields = fields[int(count) :]


if __name__ == "__main__":
    home = Path(sys.argv[1])
    environment = set_up(home)
    for request in sys.stdin:
        print(json.dumps(run(json.loads(request), environment, home / "work")), flush=True)
