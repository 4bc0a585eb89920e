"""`up`, `down`, `status`, `init`, `doctor` and `config …`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from remit.cli.options import Json, chosen_stack, group, library, with_remit
from remit.cli.text import one_line, say, say_fields, say_json, say_table
from remit.policies.problems import Invalid
from remit.worker.stack.home import Home

if TYPE_CHECKING:
    from remit.worker.stack.embedded import Stack
    from remit.worker.team.servers import Team

config_app = group("Read and change settings.")

Key = Annotated[str, typer.Argument(metavar="KEY")]


def up(as_json: Json = False) -> None:
    """Start the embedded stack, and hand it this shell's keys. For a team, check its servers."""
    stack = chosen_stack()
    stack.up()
    if not _show(stack, as_json):
        raise typer.Exit(1)


def down() -> None:
    """Stop the embedded stack. Open missions go on when it is next started."""
    from remit.worker.team.servers import Team

    if isinstance(stack := chosen_stack(), Team):
        raise Invalid(
            "this shell points at a team, whose servers remit does not stop. "
            "For this machine's own stack, run `REMIT_STACK=embedded remit down`."
        )
    say("stopped" if stack.down() else "not running")


def status(as_json: Json = False) -> None:
    """Show what is running, of the embedded stack or the team. Starts nothing."""
    _show(chosen_stack(), as_json)


def init(as_json: Json = False) -> None:
    """Write the default settings and install what the stack needs. Keeps your choices."""
    from remit.definitions.config import read_config, write_config
    from remit.worker.stack import programs
    from remit.worker.stack.embedded import Stack

    stack = chosen_stack()
    stack.home.create()
    config = write_config(stack.home.path, read_config(stack.home.path).model_dump(by_alias=True))
    if isinstance(stack, Stack):
        programs.provide(programs.TEMPORAL)
        programs.provide(programs.POSTGRES, stack.postgres.major)
        programs.provide(programs.BUBBLEWRAP)
    settings = {"home": str(stack.home.path), **config.model_dump(by_alias=True)}
    say_json(settings) if as_json else say_fields(settings.items())


def doctor(as_json: Json = False) -> None:
    """Check all that a mission needs, and say how to mend what is wrong."""
    from remit.cli.doctor import examine

    findings = examine(chosen_stack())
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


def _show(stack: "Stack | Team", as_json: bool) -> bool:
    """False if a team's server is out of reach."""
    from remit.worker.stack.embedded import Stack

    if isinstance(stack, Stack):
        _show_embedded(stack, as_json)
        return True
    from remit.cli import team_status

    found = with_remit(lambda remit: team_status.survey(remit, stack))
    team_status.show(found, as_json)
    needed = ("temporal", "postgres") if stack.database_url else ("temporal",)
    return all(found[part]["running"] for part in needed)


def _show_embedded(stack: "Stack", as_json: bool) -> None:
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
