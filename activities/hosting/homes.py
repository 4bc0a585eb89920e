"""Each mission's private home, which lasts so that its agent can reopen a session."""

import asyncio
import fcntl
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path


@asynccontextmanager
async def occupied(directory: Path) -> AsyncIterator[Path]:
    """The home in `directory`, once no earlier launch has it."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (directory / "lock").open("w") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(0.05)
        (directory / "home").mkdir(exist_ok=True)
        yield directory / "home"


def remove(directory: Path) -> None:
    """Not `shutil`'s way, which stops at a directory that is locked or very deep."""
    for command in (("chmod", "-R", "u+rwX"), ("rm", "-rf")):
        subprocess.run([*command, "--", directory], capture_output=True, check=False)
