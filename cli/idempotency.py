"""What an idempotency key stands for: one order, in one repository."""

import re
import socket
import subprocess
from contextlib import suppress

from pydantic_core import to_json

from remit.cli.orders import Order
from remit.policies.problems import Invalid
from remit.store.missions import sha256


def scoped_key(order: Order) -> str:
    """Two repositories may well count their builds alike."""
    key = (order.options.idempotency_key or "").strip()
    if not key:
        raise Invalid("--idempotency-key is empty. Give it the job's id, or leave it out.")
    url = order.repo.url if order.repo else _origin(order.workspace)
    scope = repository(url) if url else [socket.gethostname(), order.workspace]
    return sha256(to_json([scope, key]))


def digests_of(order: Order) -> dict[str, str]:
    """Of all that a re-run must repeat. It may come from another machine and directory."""
    options, agent = order.options, order.agent
    envelopes = (order.envelope, agent.envelope, *order.bounds)
    parts = {
        "agent": [agent.name, agent.document.text],
        "envelope": [named and sha256(named.body) for named in envelopes],
        "input": order.input,
        "--var": sorted(order.variables.items()),
        "model": [options.backend, options.model],
        "--ref": order.repo and order.repo.ref,
        "--pool": options.pool,
    }
    return {name: sha256(to_json(part)) for name, part in parts.items()}


def repository(url: str) -> str:
    """One name, whichever protocol reaches it and whichever job's token is in the URL."""
    scheme, _, place = url.strip().rpartition("://")
    place = re.sub("^[^/]*@", "", place)
    # Only after a scheme does a colon lead to a port. In `host:path` it leads to the path.
    host, path = re.split(r"(?::\d+)?/|$" if scheme else "[:/]|$", place, maxsplit=1)
    return f"{host.lower()}/{path.strip('/').removesuffix('.git')}"


def _origin(workspace: str) -> str:
    argv = ["git", "-C", workspace, "config", "--local", "--get", "remote.origin.url"]
    with suppress(FileNotFoundError):
        return subprocess.run(argv, capture_output=True, text=True, errors="replace").stdout.strip()
    return ""
