"""Where notifications are sent. A secret is named by its variable, and never stored."""

import re
from typing import Literal, get_args
from urllib.parse import urlsplit

from remit.policies.frozen import Frozen
from remit.policies.problems import Invalid

Topic = Literal["ask.opened", "ask.expiring", "ask.resolved", "review.pending", "mission.ended"]
TOPICS: tuple[Topic, ...] = get_args(Topic)
TEST = "test"


class Hook(Frozen):
    name: str
    format: Literal["webhook", "slack"] = "webhook"
    url: str = ""
    url_env: str = ""
    secret_env: str = ""
    topics: tuple[Topic, ...] = TOPICS
    inbox: str
    """The base of its links."""

    @property
    def variables(self) -> list[str]:
        return [name for name in (self.url_env, self.secret_env) if name]


def check_hook(hook: Hook) -> None:
    """No message repeats what was typed, which may be a secret in the wrong place."""
    if hook.format == "slack" and (hook.url or not hook.url_env):
        raise Invalid("a Slack URL is a secret. Export it, and name the variable with --url-env.")
    if bool(hook.url) == bool(hook.url_env):
        raise Invalid("say where to send it, with either --url URL or --url-env VARIABLE.")
    if hook.format == "webhook" and not hook.secret_env:
        raise Invalid("a webhook is signed. Export a secret, and name it with --secret-env.")
    for option, name in (("--url-env", hook.url_env), ("--secret-env", hook.secret_env)):
        if name and (not re.fullmatch(r"[A-Za-z_]\w{0,127}", name, re.A) or name[:6] == "whsec_"):
            raise Invalid(f"{option} takes a variable's name, like HOOK_SECRET, not its value.")
    if hook.url and not is_web_address(hook.url):
        raise Invalid("--url is no web address. Write it like https://example.com/hook.")
    if hook.url and "@" in urlsplit(hook.url).netloc:
        raise Invalid("--url holds a password. Export it, and name the variable with --url-env.")
    if not is_web_address(hook.inbox) or re.search("[?#@<>|]", hook.inbox):
        raise Invalid("the inbox's address is not plain. Write it like https://remit.example.com.")


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        fits = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return fits and len(url) <= 2000 and url.isprintable() and " " not in url
