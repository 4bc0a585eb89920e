"""Where the inbox is: the names that it answers to, and the cookies that suit them."""

import re
from typing import Self

from remit.policies.frozen import Frozen
from remit.policies.problems import Invalid

_LOOPBACK = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\])(?::\d{1,5})?")
_URL = re.compile(r"(https?)://([a-z0-9._-]+|\[[0-9a-f:]+\])(?::(\d{1,5}))?/?")
_USUAL_PORTS = {"http": "80", "https": "443"}


class Site(Frozen):
    scheme: str
    host: str
    """As a browser spells it in `Host`: in lower case, and without the scheme's usual port."""

    @classmethod
    def at(cls, url: str) -> Self:
        if not (match := _URL.fullmatch(url.strip().lower())):
            raise Invalid(
                f'"{url[:80]}" cannot be the inbox\'s address. '
                "Write it like https://inbox.example.com, in ASCII and with no path."
            )
        scheme, name, port = match.groups()
        usual = port in (None, _USUAL_PORTS[scheme])
        return cls(scheme=scheme, host=name if usual else f"{name}:{port}")

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.host}"

    @property
    def secure(self) -> bool:
        return self.scheme == "https"

    @property
    def in_the_clear(self) -> bool:
        return not self.secure and not _LOOPBACK.fullmatch(self.host)

    def answers_to(self, host: str) -> bool:
        """Nobody can rebind a loopback name, and a tunnel or a proxy may put any port after it."""
        host = host.lower().removesuffix(f":{_USUAL_PORTS[self.scheme]}")
        return host == self.host or bool(_LOOPBACK.fullmatch(host))

    def is_own(self, origin: str, host: str) -> bool:
        """Whether a form was sent from one of its pages. A page on another port is a stranger."""
        return origin == self.url or (
            origin == f"http://{host}" and bool(_LOOPBACK.fullmatch(host))
        )

    def cookie(self, purpose: str) -> str:
        """Cookies know no ports, so the name has it. `__Host-` keeps sibling domains off it."""
        port = re.search(r":(\d+)$", self.host)
        return f"{'__Host-' * self.secure}remit-{purpose}{f'-{port[1]}' if port else ''}"

    def link(self, secret: str) -> str:
        return f"{self.url}/login?code={secret}"
