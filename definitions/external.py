"""Someone else's agent: how it is registered, and what firing pins of it."""

import re
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from remit.definitions.carveouts import CarveOuts
from remit.definitions.profiles import Profile, profiles, recognise
from remit.policies.containment import under
from remit.policies.documents import Authored
from remit.policies.durations import parse_duration
from remit.policies.envelope import Host
from remit.policies.frozen import Frozen
from remit.policies.problems import suggest

NO_PROFILE = "none"

_SECRET_NAME = re.compile(
    r"(^|_)((API|ACCESS|SECRET)?KEY|TOKEN|SECRET|PASSWORD|PASSWD|PAT|CREDENTIALS)$", re.IGNORECASE
)
_SECRET_VALUE = re.compile(
    r"(?<![\w-])(sk-[\w-]{20}|gh[pousr]_\w{20}|github_pat_|AIza[\w-]{30}|A[KS]IA[A-Z0-9]{16})"
    r"|://[^\s:/]{0,200}:[^\s/]{1,200}@|(?i:bearer) [\w.~+/=-]{16}"
    r"""|(?i:api[_-]?key|token|secret|password)["']?[:=] ?["']?(?=[\w-]{0,200}\d)[\w-]{16}"""
)
_BY_NAME = 'Export it, and list its variable in "pass_env" (`agent add --env NAME`)'


def holds_credential(text: str) -> bool:
    return bool(_SECRET_VALUE.search(text))


def _word(text: str) -> str:
    if "\0" in text:
        raise ValueError("it holds a NUL. Remove it")
    if holds_credential(text):
        raise ValueError(f"this looks like a credential, which would be stored. {_BY_NAME}")
    return text


def _variable(name: str) -> str:
    # The message leaves it out, since it may be the key itself.
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,127}", name) or holds_credential(name):
        raise ValueError("this is not the name of a variable. Write one like MY_API_KEY")
    if name == "HOME" or name.upper() in ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"):
        raise ValueError(f"the sandbox sets {name} itself. Remove it")
    return name


def _login_path(path: str) -> str:
    parts = [part for part in path.removeprefix("~/").split("/") if part not in ("", ".")]
    if not parts or ".." in parts or path.startswith("/") or parts[0].startswith("~"):
        raise ValueError(f'"{path[:80]}" is not inside the home directory. Write it like ~/.acme')
    return "~/" + "/".join(parts)


def _patience(text: str) -> str:
    if parse_duration(text) <= 0:
        raise ValueError("it must be longer than 0s")
    return text


def _linger(text: str) -> str:
    if parse_duration(text) > 50:
        raise ValueError("some agents give up on a call after a minute. Write 50s or less")
    return text


Patience = Annotated[str, AfterValidator(_patience)]
Word = Annotated[str, AfterValidator(_word)]
Variable = Annotated[str, AfterValidator(_variable)]


class RunConfig(Authored):
    transport: Literal["stdio", "endpoint"]
    command: Word = ""
    args: tuple[Word, ...] = ()
    url: Word = ""
    env: dict[str, Word] = Field(default_factory=dict)
    """Stored as written, so never a credential."""
    pass_env: tuple[Variable, ...] = ()
    """Variables whose values the agent is given. Only their names are stored."""
    cwd: Word = ""
    """The workspace, wherever the agent is fired from."""
    profile: str = ""
    """Absent: told from the command."""
    login_paths: tuple[Annotated[Word, AfterValidator(_login_path)], ...] = ()
    model_hosts: tuple[Host, ...] = ()
    """In place of its profile's. In a write run it reaches no others."""
    mcp_servers: tuple[str, ...] = ()
    start_timeout: Patience = "2m"
    """From its launch to its session."""
    idle_timeout: Patience = "15m"
    """How long it may be silent in a turn."""
    linger: Annotated[str, AfterValidator(_linger)] = "20s"
    """How long its process waits for an answer before it is stopped."""

    @field_validator("env")
    @classmethod
    def _holds_settings(cls, env: dict[str, str]) -> dict[str, str]:
        for name, value in env.items():
            if _SECRET_NAME.search(_variable(name)) and value and value[0] != "/":
                raise ValueError(f"{name} is a credential, which would be stored. {_BY_NAME}")
        return env

    @field_validator("args")
    @classmethod
    def _hold_no_key(cls, args: tuple[str, ...]) -> tuple[str, ...]:
        for option, value in pairwise(args):
            if option.startswith("-"):
                _word(f"{option}={value}")
        return args

    @field_validator("profile")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name and name not in (known := [*profiles(), NO_PROFILE]):
            raise ValueError(f'unknown profile "{name[:80]}".{suggest(name, known)}')
        return name

    @field_validator("cwd")
    @classmethod
    def _is_absolute(cls, path: str) -> str:
        if path and not path.startswith("/"):
            raise ValueError(f'"{path[:80]}" is not an absolute path. Start it with /')
        return path

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.transport == "stdio" and (not self.command.strip() or self.url):
            raise ValueError('a stdio agent takes a "command", and no "url"')
        if self.transport == "endpoint" and (not self.url.strip() or self.command):
            raise ValueError('an endpoint agent takes a "url", and no "command"')
        if twice := set(self.env) & set(self.pass_env):
            raise ValueError(f'{min(twice)} is in both "env" and "pass_env". Keep one')
        for path in self.login_paths:
            for name, other in profiles().items():
                places = (f"~/{place}" for place in other.places if name != self.profile_name)
                if any(under(path, place) or under(place, path) for place in places):
                    raise ValueError(
                        f"{path} holds the login of {other.title}. "
                        f'Narrow "login_paths", or set "profile" to "{name}"'
                    )
        return self

    @property
    def argv(self) -> tuple[str, ...]:
        return self.command, *self.args

    @property
    def profile_name(self) -> str:
        return "" if self.profile == NO_PROFILE else self.profile or recognise(self.argv)


class ExternalAgent(Frozen):
    name: str
    config: RunConfig
    enabled: bool = True


class Hosted(Frozen):
    """What a mission needs to launch the agent, on any later day."""

    name: str
    config: RunConfig
    headless: bool = False
    """A vendor's CLI that is run once, and speaks no ACP."""
    carveouts: CarveOuts = Field(default_factory=CarveOuts)
    usual_keys: tuple[str, ...] = ()
    """Those of its profile's that the firing shell had."""
    options: dict[str, str] = Field(default_factory=dict)
    """Its profile's settings, as the firing shell had them."""

    @property
    def profile(self) -> str:
        """The name of its profile. Empty for an agent that remit does not know."""
        return self.config.profile_name

    @property
    def known(self) -> Profile | None:
        return profiles().get(self.profile)

    @property
    def asks(self) -> bool:
        """Whether remit has made it ask before it writes."""
        return bool(self.profile) and not self.headless

    @property
    def variables(self) -> tuple[str, ...]:
        """Those that firing hands to the worker."""
        return tuple(dict.fromkeys((*self.config.pass_env, *self.usual_keys)))
