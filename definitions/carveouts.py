"""`sandbox-carveouts.json`: what the user opens to external agents beyond their workspace."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from remit.policies.documents import Authored, parse_json, read_text
from remit.policies.hosts import canonical

CARVEOUTS_FILE = "sandbox-carveouts.json"


def _reason(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank. Say why an agent needs this")
    return text


def _path(text: str) -> str:
    if not text.startswith(("/", "~/")) and text != "~":
        raise ValueError(f'"{text[:80]}" is not a whole path. Start it with / or ~/')
    parts = [part for part in text.split("/") if part not in ("", ".")]
    if ".." in parts or "\0" in text:
        raise ValueError(f'"{text[:80]}" holds ".." or a NUL. Write the path that it leads to')
    if parts in ([], ["~"], ["tmp"]) or parts[0] in ("proc", "sys", "dev"):
        raise ValueError(f'"{text[:80]}" is never shown. Name the directory that is needed')
    return "/" * text.startswith("/") + "/".join(parts)


def _host(text: str) -> str:
    if not (name := canonical(text.strip())):
        raise ValueError(
            f'"{text[:80]}" is not a host. Write one exact name, with no scheme, * or port'
        )
    return name


Reason = Annotated[str, AfterValidator(_reason)]


class PathCarveOut(Authored):
    path: Annotated[str, AfterValidator(_path)]
    mode: Literal["ro", "rw"]
    needs: Reason


class HostCarveOut(Authored):
    host: Annotated[str, AfterValidator(_host)]
    ports: tuple[Annotated[int, Field(ge=1, le=65535, strict=True)], ...] = ()
    """Absent: all, for a public host."""
    needs: Reason


class CarveOuts(Authored):
    filesystem: tuple[PathCarveOut, ...] = ()
    network: tuple[HostCarveOut, ...] = ()

    @property
    def hosts(self) -> tuple[str, ...]:
        """As an envelope's `network.hosts` spells them."""
        return tuple(
            host_pattern(entry.host, port) for entry in self.network for port in entry.ports or [0]
        )


def host_pattern(host: str, port: int) -> str:
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


def read_carveouts(path: Path) -> CarveOuts:
    """Raises `Invalid`."""
    text = read_text(path) if path.is_symlink() or path.exists() else ""
    return parse_json(text, str(path)).parse(CarveOuts) if text.strip() else CarveOuts()
