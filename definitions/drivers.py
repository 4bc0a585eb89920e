"""The built-in headless drivers: a vendor's own CLI, run once in a write run."""

from remit.definitions.agent import Agent
from remit.definitions.config import Config
from remit.definitions.external import Hosted, RunConfig
from remit.policies.problems import Invalid

DRIVERS = {"claude-cli": "claude", "codex-cli": "codex"}
"""Each with its program, which is also the name of its profile."""


def driver(name: str, config: Config) -> Agent | None:
    """None if `name` is no driver's. Raises `Invalid` if the user has not switched it on."""
    if name not in DRIVERS:
        return None
    if name not in (chosen := config.headless_drivers.replace(",", " ").split()):
        raise Invalid(
            f"{name} is switched off. It runs the vendor's CLI under your login, and cannot ask. "
            f"To allow that, run `remit config set headless-drivers {','.join([*chosen, name])}`."
        )
    run = RunConfig(transport="stdio", command=DRIVERS[name], profile=DRIVERS[name])
    return Agent.hosting(Hosted(name=name, config=run, headless=True), "shipped")
