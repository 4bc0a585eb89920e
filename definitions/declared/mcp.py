"""The MCP servers that a declaration defines for itself. It names credentials, never holds them."""

import difflib
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from remit.definitions.backends import USUAL_VARIABLES, check_url, check_variable
from remit.definitions.servers import McpServer
from remit.policies.documents import Authored
from remit.policies.problems import Invalid

_VARIABLE = re.compile(r"(Bearer +)?\$\{([A-Za-z_]\w*)\}", re.ASCII)
_SECRET = re.compile(r"authorization|cookie|token|secret|password|api[-_]?key|[-_]key$", re.I)
_ENDS_SECRET = re.compile(rf"(?:{_SECRET.pattern})$", re.I)
_SETTING = re.compile(r"[0-9]{1,7}|true|false|yes|no|on|off", re.I)
_NARROWS = re.compile(r"tool|allow|deny|able|read.?only", re.I)

Transport = Annotated[
    Literal["stdio", "http", "sse"],
    BeforeValidator(lambda word: "http" if word == "streamable-http" else word),
]


def _variable(name: str) -> str:
    try:
        check_variable(name, "this")
    except Invalid as invalid:
        raise ValueError(str(invalid)) from None
    return name


def _url(url: str) -> str:
    try:
        check_url(url, "this", "authEnvKey")
    except Invalid as invalid:
        raise ValueError(str(invalid)) from None
    return url


def _is_secret(key: str, value: str) -> bool:
    """`API_TOKEN` is, whatever it holds. `MAX_TOKENS: 5` and `TOKEN_FILE` are not."""
    if _ENDS_SECRET.search(key):
        return True
    is_setting = _SETTING.fullmatch(value) or key.upper().endswith(("_FILE", "_PATH", "_DIR"))
    return bool(_SECRET.search(key)) and not is_setting


class ServerFields(Authored):
    model_config = ConfigDict(alias_generator=to_camel)

    type: Transport | None = None
    transport: Transport | None = None
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[Annotated[str, AfterValidator(_variable)], str] = Field(default_factory=dict)
    url: Annotated[str, AfterValidator(_url)] = ""
    headers: dict[str, str] = Field(default_factory=dict)
    auth_env_key: Annotated[str, AfterValidator(_variable)] = ""
    auth_type: Literal["bearer", "none"] = "bearer"

    @model_validator(mode="before")
    @classmethod
    def _holds_no_credential(cls, data: Any) -> Any:
        for key in ("authToken", "token", "password", "secret"):
            if isinstance(data, dict) and key in data:
                raise ValueError(f'"{key}" is refused. Name a variable with authEnvKey instead')
        return data

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if fault := next(self._faults(), None):
            raise ValueError(fault)
        return self

    def _faults(self) -> Iterator[str]:
        if self.type and self.transport and self.type != self.transport:
            yield "type and transport disagree. Keep one"
        if self._transport == "stdio":
            if not self.command or self.url or self.headers:
                yield "a stdio server has a command, and no url or headers"
        elif self.command or self.args or self.env:
            yield f"an {self._transport} server has a url, and no command, args or env"
        elif not self.url:
            yield "give it a command, or a url like https://host/mcp"
        if self.auth_env_key and self.auth_type == "none":
            yield "authType is none, so authEnvKey would not be sent. Remove one"
        if any("${" in text for text in (self.command, self.url, *self.args)):
            yield "${…} works only in env and headers. Write the value itself"
        for key, value in self.env.items():
            if value != f"${{{key}}}" and ("${" in value or _is_secret(key, value)):
                yield f'env.{key} can only be passed on. Write {key}: "${{{key}}}"'
        for key, value in self.headers.items():
            found = _VARIABLE.fullmatch(value)
            sound = found and (not found[1] or key.lower() == "authorization")
            if not re.fullmatch(r"[\w-]+ [ -~]*", f"{key} {value}", re.ASCII):
                yield f"headers.{key} is not printable ASCII. Retype it"
            elif not sound and ("${" in value or _is_secret(key, value)):
                yield f'headers.{key} must name a variable. Write "${{NAME}}", or use authEnvKey'

    @property
    def _transport(self) -> Transport:
        return self.type or self.transport or ("stdio" if self.command else "http")

    def server(self, name: str) -> McpServer:
        if self._transport == "stdio":
            fixed = [f"{key}={value}" for key, value in self.env.items() if "${" not in value]
            passed = [key for key, value in self.env.items() if "${" in value]
            argv = (*(["env", *fixed] if fixed else []), self.command, *self.args)
            env = (*passed, *filter(None, [self.auth_env_key]))
            return McpServer(name=name, transport="stdio", argv=argv, env=env)
        named = {k: found for k, v in self.headers.items() if (found := _VARIABLE.fullmatch(v))}
        return McpServer(
            name=name,
            transport=self._transport,
            url=self.url,
            headers={key: value for key, value in self.headers.items() if key not in named},
            header_env={key: found[2] for key, found in named.items() if not found[1]},
            bearer_env=next((found[2] for found in named.values() if found[1]), self.auth_env_key),
        )


def is_unused(key: str) -> bool:
    """Whether a server's key can be left out: it is no slip, credential or limit on its tools."""
    known = [to_camel(name).lower() for name in ServerFields.model_fields]
    is_ours = difflib.get_close_matches(key[:40].lower(), known, 1, 0.75)
    return not (is_ours or _SECRET.search(key) or _NARROWS.search(key))


def is_remits_own(variable: str) -> bool:
    """A model's key or one of the stack's settings, which no workspace may ask for."""
    return variable in USUAL_VARIABLES or variable.startswith(("REMIT_", "TEMPORAL_"))
