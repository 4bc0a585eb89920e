"""A TLS listener before a plain Temporal, which can demand a client's certificate or an API key."""

import asyncio
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress

import hpack

NAME = "temporal.test"
_PREFACE, _HEAD, _HEADERS = 24, 9, 1


def make_certificates(directory):
    """`ca`, and the `server` and `client` that it signed, each as .pem and .key."""
    for name in ("ca", "server", "client"):
        argv = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        argv += ["-nodes", "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        if name != "ca":
            argv += ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", f"subjectAltName=DNS:{NAME}"]
            argv += ["-addext", "basicConstraints=CA:FALSE"]
        subprocess.run(argv, cwd=directory, check=True, capture_output=True)


@contextmanager
def front(directory, port, mutual=False, api_key=None):
    """Yields its address. It hangs up on a call without the key."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / "server.pem", directory / "server.key")
    context.set_alpn_protocols(["h2"])
    if mutual:
        context.load_verify_locations(directory / "ca.pem")
        context.verify_mode = ssl.CERT_REQUIRED

    async def inward(reader, writer):
        decoder = hpack.Decoder()
        writer.write(await reader.readexactly(_PREFACE))
        while True:
            head = await reader.readexactly(_HEAD)
            body = await reader.readexactly(int.from_bytes(head[:3]))
            if api_key and head[3] == _HEADERS:
                given = dict(decoder.decode(body)).get("authorization")
                if given != f"Bearer {api_key}":
                    return
            writer.write(head + body)

    async def outward(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def relay(reader, writer):
        behind, onward = await asyncio.open_connection("127.0.0.1", port)
        back = asyncio.create_task(outward(behind, writer))
        try:
            with suppress(OSError, EOFError, asyncio.CancelledError):
                await inward(reader, onward)
        finally:
            back.cancel()
            writer.transport.abort()
            onward.close()

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        server = runner.run(asyncio.start_server(relay, "127.0.0.1", 0, ssl=context))
        loop = runner.get_loop()
        (thread := threading.Thread(target=loop.run_forever)).start()
        try:
            yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            server.close()
