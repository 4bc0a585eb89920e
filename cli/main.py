"""The `remit` command."""

import os
import signal
import sys
from typing import Annotated

import typer

import remit
from remit.cli.commands import agents, approvals, missions, policies, registries, stack
from remit.cli.options import require_utf8
from remit.cli.text import one_line, say, tell
from remit.policies.problems import Invalid

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

for command in (
    missions.run,
    agents.vet,
    stack.init,
    stack.doctor,
    stack.up,
    stack.down,
    stack.status,
):
    app.command()(command)
app.add_typer(missions.app, name="mission")
app.add_typer(approvals.app, name="approvals")
app.add_typer(agents.app, name="agent")
app.add_typer(policies.app, name="policy")
app.add_typer(stack.config_app, name="config")
app.add_typer(registries.backend_app, name="backend")
app.add_typer(registries.mcp_app, name="mcp")


def _version(wanted: bool) -> None:
    if wanted:
        say(f"remit {remit.__version__}")
        raise typer.Exit


@app.callback()
def _remit(
    version: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True)] = False,
) -> None:
    """Run AI agents unattended, and answer for what they did."""


def main() -> None:
    # Searching every installed package for pydantic plugins takes a tenth of a short command.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        require_utf8(*sys.argv[1:])
        app(prog_name="remit")
    except Invalid as invalid:
        first, *others = invalid.problems
        more = f" ({len(others)} more: see `remit vet {first.file}`)" if others else ""
        tell(one_line(f"{first}{more}"))
        sys.exit(2)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except Exception as error:
        if not _is_outage(error):
            raise
        tell(one_line(f"{str(error).rstrip('.')}. `remit doctor` checks the set-up."))
        sys.exit(1)


def _is_outage(error: Exception) -> bool:
    from temporalio.service import RPCError

    from remit.store.database import StoreDown
    from remit.worker.stack.programs import Unavailable

    return isinstance(error, Unavailable | StoreDown | RPCError | OSError)
