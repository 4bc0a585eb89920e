"""What a driver's output amounts to, whichever vendor's it is."""

from typing import Literal, NamedTuple

from remit.policies.compute import Spend
from remit.policies.verdicts import Call


class Said(NamedTuple):
    text: str
    spent: Spend


class Began(NamedTuple):
    id: str
    call: Call


class Done(NamedTuple):
    id: str
    status: Literal["ok", "denied", "error"]
    error: str = ""


class Concluded(NamedTuple):
    status: Literal["landed", "derailed", "stuck"]
    summary: str
    notes: str = ""


Event = Said | Began | Done | Concluded
