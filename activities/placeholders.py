"""Tells what only stands in for a credential, as in a README, from what could be one."""

import re

_MARKS = (
    r"your[-_][a-z]{2,12}(?=[-_](?:api|access|auth|bot|key|token|secret|pass))|your|my"
    r"|password|passwd|pass|pwd?|secret|key|token|example|sample|placeholder|dummy|fake|test"
    r"|change|replace|insert|redacted|todo|x{3,}|\*{3,}|\.{3,}"
)
_FILLERS = (
    r"api(?:03)?|access|auth|client|private|database|db|user|admin|root|app|jwt|dev|local|super"
    r"|some|very|strong|secure|random|long|string|value|name|goes|here|this|with|the|me|in|id"
    r"|production|prod|sk|rk|ant|proj|live|ghp|glpat|hf|npm|whsec|xoxb|aiza|a[ks]ia"
    r"|abcdef|abcd|abc|xyz|123456789|12345678|123456|12345|1234|123|1|0"
    r"|iosfodnn7|wjalrxutnfemi/k7mdeng/bpxrficy"  # of the two keys in AWS's manuals
    r"|[-_.<>\[\]]"
)
_WORD = re.compile(f"({_MARKS})|{_FILLERS}")
# What a server's image starts with, and every manual repeats.
_STOCK = frozenset(("postgres", "mysql", "redis", "guest", "root", "admin"))
_LONGEST = 200


def is_placeholder(value: str) -> bool:
    """Only if all of it is known words, since a real key may well hold one of them."""
    if len(value) > _LONGEST:
        return False
    value = value.lower()
    return value in _STOCK or (not _WORD.sub("", value) and any(_WORD.findall(value)))
