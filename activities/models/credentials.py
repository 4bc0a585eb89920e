"""What a backend signs in with at this moment."""

from dataclasses import dataclass, field

from remit.activities.keys import Keys, MissingKey
from remit.activities.models.prompt import ModelFailure
from remit.definitions.backends import USUAL, key_variables, needed_key
from remit.definitions.servers import Backend


@dataclass(frozen=True)
class Credentials:
    variable: str
    """Where the key is from. Empty if there is no key."""
    key: str = field(repr=False)
    others: dict[str, str] = field(repr=False)
    """The other variables of this type of backend that are set."""


def credentials(backend: Backend, keys: Keys) -> Credentials:
    usual = USUAL[backend.type]
    # A file of variables that was saved with CRLF leaves a stray character on each.
    names = (*key_variables(backend), *usual.secrets, *usual.settings)
    held = {name: value for name in names if (value := keys.get(name, "").strip())}
    variable = next((name for name in key_variables(backend) if name in held), "")
    if not variable and (needed := needed_key(backend)):
        raise MissingKey(needed, keys.advice)
    key = held.pop(variable, "")
    if not (key.isascii() and key.isprintable()):
        raise ModelFailure(
            "fatal", f"{variable} holds characters that no key has. Export it again, and rerun."
        )
    return Credentials(variable, key, held)
