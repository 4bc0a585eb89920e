"""A program: the stdio MCP server that an agent starts. It only relays to a unix socket."""

import os
import socket
import sys
import threading


def main(path: str) -> None:
    worker = socket.socket(socket.AF_UNIX)
    worker.connect(path)

    def send() -> None:
        while data := os.read(0, 1 << 16):
            worker.sendall(data)
        worker.shutdown(socket.SHUT_WR)

    threading.Thread(target=send, daemon=True).start()
    while data := worker.recv(1 << 16):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1])
