"""Starts the `remit` command in a process that is set up for a short life."""

import gc
import os


def run() -> None:
    # Imports make no garbage and remit has no pydantic plugin, and looking for either is slow.
    gc.set_threshold(200_000)
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
    from remit.cli.main import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
