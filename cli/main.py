"""The `remit` command."""

import os
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

import remit
from remit.cli.options import require_utf8
from remit.cli.outages import outage
from remit.cli.runner_log import defuse_output
from remit.cli.text import one_line, say, tell
from remit.policies.problems import Invalid, Problem

_PROBLEMS = 20

# Each with its module in `commands/`, and the function or group there.
_COMMANDS = {
    "run": "missions.run",
    "vet": "agents.vet",
    "init": "stack.init",
    "doctor": "stack.doctor",
    "up": "stack.up",
    "down": "stack.down",
    "status": "stack.status",
    "worker": "worker.worker",
    "mission": "missions.app",
    "approvals": "approvals.app",
    "agent": "agents.app",
    "write": "writes.app",
    "policy": "policies.app",
    "config": "stack.config_app",
    "backend": "registries.backend_app",
    "mcp": "registries.mcp_app",
    "events": "events.app",
    "trigger": "events.trigger_app",
    "schedule": "schedules.app",
    "notify": "notify.app",
    "audit": "audit.app",
    "web": "web.app",
    "beam": "conversations.beam",
    "acp": "conversations.acp",
}


def _app(wanted: str) -> typer.Typer:
    """With only the command that is wanted, since typer reads every signature that it is given."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_remit)
    for name in [wanted] if wanted in _COMMANDS else _COMMANDS:
        module, _, attribute = _COMMANDS[name].partition(".")
        found = getattr(import_module(f"remit.cli.commands.{module}"), attribute)
        if isinstance(found, typer.Typer):
            app.add_typer(found, name=name)
        else:
            app.command(name)(found)
    return app


def _version(wanted: bool) -> None:
    if wanted:
        say(f"remit {remit.__version__}")
        raise typer.Exit


def _remit(
    version: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True)] = False,
) -> None:
    """Run AI agents unattended, and answer for what they did."""


def _all_of(first: Problem, *others: Problem) -> str:
    """In one line, with no pointer to `vet`: it reads neither a pipe nor every kind of file."""
    told = [str(first)]
    for other in others[: _PROBLEMS - 1]:
        same = other._replace(file=f"line {other.line}" if other.line else "", line=0)
        told.append(str(same if other.file == first.file else other))
    rest = len(others) + 1 - len(told)
    return " | ".join(told) + f" | and {rest} more" * bool(rest)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    defuse_output()
    try:
        require_utf8(*sys.argv[1:])
        _app("".join(sys.argv[1:2]))(prog_name="remit")
    except Invalid as invalid:
        tell(one_line(_all_of(*invalid.problems)))
        sys.exit(2)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except Exception as error:
        if not (told := outage(error)):
            raise
        tell(one_line(told))
        sys.exit(1)
