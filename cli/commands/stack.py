"""`up`, `down`, `status`, `init`, `doctor` and `config …`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from remit.cli.options import Json, embedded, group, library
from remit.cli.text import one_line, say, say_fields, say_json, say_table
from remit.worker.stack.home import Home

if TYPE_CHECKING:
    from remit.worker.stack.embedded import Stack

config_app = group("Read and change settings.")

Key = Annotated[str, typer.Argument(metavar="KEY")]


def up(as_json: Json = False) -> None:
    """Start the embedded stack, and hand it this shell's keys."""
    stack = embedded()
    stack.up()
    _show(stack, as_json)


def down() -> None:
    """Stop the embedded stack. Open missions go on when it is next started."""
    say("stopped" if embedded().down() else "not running")


def status(as_json: Json = False) -> None:
    """Show what of the embedded stack is running. Starts nothing."""
    _show(embedded(), as_json)


def init(as_json: Json = False) -> None:
    """Write the default settings and install what the stack needs. Keeps your choices."""
    from remit.definitions.config import read_config, write_config
    from remit.worker.stack import programs

    stack = embedded()
    stack.home.create()
    config = write_config(stack.home.path, read_config(stack.home.path).model_dump(by_alias=True))
    programs.provide(programs.TEMPORAL)
    programs.provide(programs.POSTGRES, stack.postgres.major)
    programs.provide(programs.BUBBLEWRAP)
    settings = {"home": str(stack.home.path), **config.model_dump(by_alias=True)}
    say_json(settings) if as_json else say_fields(settings.items())


def doctor(as_json: Json = False) -> None:
    """Check all that a mission needs, and say how to mend what is wrong."""
    from remit.cli.doctor import examine

    findings = examine(embedded())
    if as_json:
        say_json([finding._asdict() for finding in findings])
    else:
        say_table(("", "CHECK", "FINDING"), findings, "")
    raise typer.Exit(any(finding.state == "FAIL" for finding in findings))


@config_app.command("get")
def get_setting(key: Key, as_json: Json = False) -> None:
    """Print one setting."""
    from remit.definitions.config import read_config

    value = read_config(Home.from_environment().path).get(key)
    say_json({key: value}) if as_json else say(one_line(value))


@config_app.command("set")
def set_setting(key: Key, value: Annotated[str, typer.Argument(metavar="VALUE")]) -> None:
    """Change one setting. An empty value unsets it."""
    from pathlib import Path

    from remit.definitions.config import write_config

    if key == "default-mission-policy" and value:
        library().envelope(value)
        # Missions are fired from other directories too.
        value = str(Path(value).absolute()) if Path(value).is_file() else value
    home = Home.from_environment()
    home.create()
    say(one_line(f"{key} = {write_config(home.path, {key: value}).get(key)}"))


@config_app.command("unset")
def unset_setting(key: Key) -> None:
    """Unset one setting."""
    set_setting(key, "")


@config_app.command("list")
def list_settings(as_json: Json = False) -> None:
    """Print every setting."""
    from remit.definitions.config import read_config

    settings = read_config(Home.from_environment().path).model_dump(by_alias=True)
    say_json(settings) if as_json else say_table(("KEY", "VALUE"), list(settings.items()), "")


def _show(stack: "Stack", as_json: bool) -> None:
    parts: dict[str, dict[str, Any]] = {}
    for daemon in (stack.worker, stack.temporal, stack.postgres):
        pid = daemon.pid
        parts[daemon.name] = {"pid": pid, "running": pid is not None, "log": str(daemon.log)}
    parts["temporal"]["address"] = stack.home.temporal_address if stack.home.temporal_port else None
    if as_json:
        say_json({"home": str(stack.home.path), **parts})
        return
    rows = [
        (
            name,
            "running" if p["pid"] else "stopped",
            p["pid"] or "",
            p.get("address") or "",
            p["log"],
        )
        for name, p in parts.items()
    ]
    say_table(("PART", "STATE", "PID", "ADDRESS", "LOG"), rows, "")
