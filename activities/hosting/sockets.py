"""Where a socket has its name until a sandbox has mounted it.

That path must be short, and no sandbox sees the host's /tmp.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PARENT, _PREFIX = Path("/tmp"), "remit-launch-"


@contextmanager
def socket_directory() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=_PARENT) as path, _locked(path):
        yield path


def sweep_sockets() -> None:
    """Those of killed processes. An empty directory may be about to be locked."""
    for path in _PARENT.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if path.lstat().st_uid == os.geteuid() and os.listdir(path):
                with _locked(path):
                    shutil.rmtree(path)


@contextmanager
def _locked(path: str | Path) -> Iterator[None]:
    directory = os.open(path, os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(directory)
