"""A workspace that any worker of a pool can clone."""

from remit.policies.frozen import Frozen


class Repo(Frozen):
    url: str
    ref: str
