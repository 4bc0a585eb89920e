"""A workspace that any worker of a pool can clone."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

from remit.policies.frozen import Frozen
from remit.policies.problems import Invalid

DEFAULT_POOL = "default"

_HOST = r"(?P<host>[A-Za-z0-9][A-Za-z0-9._-]*|\[[0-9A-Fa-f:.]+\])"
_USER = r"(?:[A-Za-z0-9_][A-Za-z0-9._-]*@)?"
_PORT = r"(?::(?P<port>[0-9]{1,5}))?"
# No more than git, curl and ssh all read alike.
_PATH = r"(?P<path>[\w~/%][\w~/%.+@=,-]*)"
_FORMS = (
    re.compile(rf"(?P<scheme>https?|git)://{_HOST}{_PORT}/{_PATH}"),
    re.compile(rf"(?P<scheme>ssh)://{_USER}{_HOST}{_PORT}/{_PATH}"),
    re.compile(rf"{_USER}{_HOST}:(?!//){_PATH}"),
)
_CREDENTIAL = re.compile(r"(?!ssh://)[^/]*://[^/]*@|(ssh://)?[^/@]*:[^/@]*@|[^/]*://.*[?#]", re.I)
_BAD_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-+/.]|/\.|[/.]$|\.lock(/|$)|^@?$")


class Repo(Frozen):
    url: str
    ref: str

    def __str__(self) -> str:
        return f"{self.url} at {self.ref}"

    @property
    def address(self) -> str:
        """Always a URL, so that a directory's clones are not taken for the directory."""
        return f"file://{quote(self.url)}" if self.url.startswith("/") else self.url


class Remote(NamedTuple):
    scheme: str
    path: str
    host: str = ""
    port: int = 0


def remote_of(url: str, option: str = "--repo") -> Remote:
    """Raises `Invalid`, and never repeats the URL: it may hold a secret."""
    if url.isprintable() and len(url) <= 2000:
        if url.startswith(("/", "file:///")):
            path = url if url[0] == "/" else unquote(url.removeprefix("file://"))
            if path.isprintable():
                return Remote("file", path)
        elif _CREDENTIAL.match(url):
            raise Invalid(
                f"{option} has a user, a password or a query in it, and would be stored. "
                "Leave that out, and give the credential to the worker's git."
            )
        elif found := next(filter(None, (form.fullmatch(url) for form in _FORMS)), None):
            parts = found.groupdict()
            # A server would take these out of the prefix that a worker allows.
            path = unquote(parts["path"])
            if not re.search(r"(^|/)\.\.?(/|$)|[%\\;]", path) and path.isprintable():
                scheme, port = parts.get("scheme", "ssh"), int(parts.get("port") or 0)
                return Remote(scheme, path, parts["host"], port)
    raise Invalid(
        f"{option} is not like https://host/path, ssh://git@host/path, git@host:path, "
        "git://host/path or a directory. Write it as one of these."
    )


def check_ref(ref: str) -> None:
    if _BAD_REF.search(ref) or not ref.isprintable() or len(ref) > 500:
        raise Invalid(f"--ref {ref[:80]!r} is no branch, tag or whole commit id. Name one.")


def is_commit(ref: str) -> bool:
    return bool(re.fullmatch("[0-9a-fA-F]{40}|[0-9a-fA-F]{64}", ref))


def lies_under(url: str, prefix: str) -> bool:
    """By whole names: `https://host/team` does not stand for `https://host/team-two`."""
    below = prefix if prefix.endswith(("/", ":")) else f"{prefix}/"
    return url.startswith(below) or url.removesuffix(".git") == prefix.removesuffix(".git")


def check_prefix(prefix: str) -> str:
    """Of a worker's `--repos`."""
    probe = f"{prefix}x" if prefix.endswith(("/", ":")) else f"{prefix}/x"
    if remote_of(probe, "--repos").scheme == "file":
        raise Invalid("--repos takes a URL. For repositories in a directory, pass it as --root.")
    return prefix
