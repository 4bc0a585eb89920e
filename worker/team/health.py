"""`/healthz`, `/readyz` and `/metrics`, on one port."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from temporalio.runtime import (
    LogForwardingConfig,
    LoggingConfig,
    PrometheusConfig,
    Runtime,
    TelemetryConfig,
    TelemetryFilter,
)

_PATIENCE_S = 5


@dataclass
class Health:
    faults: dict[str, str] = field(default_factory=lambda: {"worker": "starting"})
    """By part. The worker is ready while there is none."""


class Metrics:
    """Temporal's exporter serves no other path, so it listens on loopback and is relayed."""

    def __init__(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        exporter = PrometheusConfig(
            f"127.0.0.1:{self.port}",
            counters_total_suffix=True,
            unit_suffix=True,
            durations_as_seconds=True,
        )
        telemetry = TelemetryConfig(metrics=exporter, logging=forwarded_logs())
        self.runtime = Runtime(telemetry=telemetry)

    async def scrape(self) -> bytes:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        try:
            writer.write(b"GET /metrics HTTP/1.0\r\n\r\n")
            return await reader.read()
        finally:
            writer.close()


def forwarded_logs() -> LoggingConfig:
    """The SDK's core would otherwise write lines that are no JSON."""
    forwarding = LogForwardingConfig(logging.getLogger("temporalio.core"))
    return LoggingConfig(TelemetryFilter("WARN", "ERROR"), forwarding)


def responder(
    health: Health, metrics: Metrics
) -> Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]:
    async def answer(path: bytes) -> bytes:
        if path == b"/metrics":
            return await metrics.scrape()
        if path == b"/readyz" and health.faults:
            # Which part, but not why: this port has no login.
            return _plain("503 Service Unavailable", f"not ready: {', '.join(health.faults)}")
        if path in (b"/healthz", b"/readyz"):
            return _plain("200 OK", "ok")
        return _plain("404 Not Found", "try /healthz, /readyz or /metrics")

    async def respond(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, IndexError, asyncio.LimitOverrunError):
            async with asyncio.timeout(_PATIENCE_S):
                target = (await reader.readuntil(b"\r\n\r\n")).split()[1]
                writer.write(await answer(target.partition(b"?")[0]))
                await writer.drain()
        writer.close()

    return respond


def _plain(status: str, text: str) -> bytes:
    head = f"HTTP/1.0 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(text) + 1}"
    return f"{head}\r\n\r\n{text}\n".encode()
