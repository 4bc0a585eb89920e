"""`REMIT_HOME`: the user's own files, and under `state/` all that the embedded stack keeps."""

import os
from functools import cached_property
from pathlib import Path
from typing import Self


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self.state = self.path / "state"
        self.postgres = self.state / "postgres"
        self.checkouts, self.clones = self.path / "checkouts", self.path / "clones"

    @classmethod
    def from_environment(cls) -> Self:
        return cls(Path(os.environ.get("REMIT_HOME") or "~/.remit"))

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.state.mkdir(mode=0o700, exist_ok=True)

    @property
    def closed(self) -> tuple[str, ...]:
        """What no tool may enter."""
        return str(self.path), str(self.state)

    @cached_property
    def sockets(self) -> str:
        """`state/` by a name short enough for a socket's address, whatever its real path."""
        return f"/proc/self/fd/{os.open(self.state, os.O_PATH | os.O_DIRECTORY)}"

    @property
    def database_url(self) -> str:
        return f"postgresql://remit@/postgres?host={self.sockets}&port=5432&sslmode=disable"

    @property
    def temporal_port(self) -> int:
        """0 before the first start."""
        try:
            return int((self.state / "temporal.port").read_text())
        except FileNotFoundError:
            return 0

    @property
    def temporal_address(self) -> str:
        return f"127.0.0.1:{self.temporal_port}"

    @property
    def codec_key(self) -> bytes:
        return (self.state / "codec.key").read_bytes()

    def save(self, name: str, content: bytes) -> None:
        """A crash leaves the old content or the new."""
        draft = self.state / f"{name}.new"
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.state / name)
