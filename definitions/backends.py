"""What each type of backend usually needs, and whether a registered one makes sense."""

import re
from collections.abc import Container, Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from remit.definitions.servers import Backend, BackendType
from remit.policies.problems import Invalid


class Usual(NamedTuple):
    keys: tuple[str, ...] = ()
    """Variables that hold an API key, the preferred one first."""
    url: str = ""
    url_variable: str = ""
    """Set for the types that need no registering: their key in the environment is enough."""
    model: str = ""
    secrets: tuple[str, ...] = ()
    """Variables that hold credentials of another kind."""
    settings: tuple[str, ...] = ()
    """Variables that are no secret."""


# In order of preference, where the environment holds several keys.
USUAL: dict[BackendType, Usual] = {
    "anthropic": Usual(
        keys=("ANTHROPIC_API_KEY",),
        url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        model="claude-sonnet-5-6",
    ),
    "openai": Usual(
        keys=("OPENAI_API_KEY",),
        url="https://api.openai.com/v1",
        url_variable="OPENAI_BASE_URL",
        model="gpt-6.2-sol",
        settings=("OPENAI_ORG_ID", "OPENAI_PROJECT_ID"),
    ),
    "gemini": Usual(
        keys=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        url="https://generativelanguage.googleapis.com",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        model="gemini-4-hydrogen",
    ),
    "bedrock": Usual(
        keys=("AWS_BEARER_TOKEN_BEDROCK",),
        url_variable="AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        model="global.anthropic.claude-sonnet-5-6",
        secrets=("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
        settings=(
            "AWS_REGION",
            "AWS_DEFAULT_REGION",
            "AWS_PROFILE",
            "AWS_CONFIG_FILE",
            "AWS_SHARED_CREDENTIALS_FILE",
        ),
    ),
    "vertex-google": Usual(
        model="gemini-4-hydrogen",
        settings=(
            "GOOGLE_APPLICATION_CREDENTIALS",
            "GOOGLE_CLOUD_PROJECT",
            "GOOGLE_CLOUD_LOCATION",
        ),
    ),
    "ollama": Usual(keys=("OLLAMA_API_KEY",), url="http://127.0.0.1:11434"),
    "vllm": Usual(keys=("VLLM_API_KEY",)),
    "scripted": Usual(model="scripted"),
}

SETTING_VARIABLES = frozenset(name for usual in USUAL.values() for name in usual.settings)
USUAL_VARIABLES = tuple(
    name for usual in USUAL.values() for name in (*usual.keys, *usual.secrets, *usual.settings)
)

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# Some keys would pass as names. Names are words; keys have a long run with digits in it.
_KEY_LIKE = re.compile(r"^(AIza|AKIA|ASIA)|(?=[A-Za-z]{0,19}\d)[A-Za-z0-9]{20}")


def usual_backends(environ: Mapping[str, str]) -> list[Backend]:
    """The backends that the keys in an environment stand for, each named after its type."""
    return [
        Backend(name=kind, type=kind, url=environ.get(usual.url_variable, ""), api_key_env=key)
        for kind, usual in USUAL.items()
        if usual.url_variable and (key := next(filter(environ.get, usual.keys), ""))
    ]


def key_variables(backend: Backend) -> tuple[str, ...]:
    """Where this backend's API key may come from. The first that is set counts."""
    return (backend.api_key_env,) if backend.api_key_env else USUAL[backend.type].keys


def variables_of(backend: Backend) -> tuple[str, ...]:
    """Every variable that the worker reads for this backend."""
    usual = USUAL[backend.type]
    return (*key_variables(backend), *usual.secrets, *usual.settings)


def needed_key(backend: Backend, held: Container[str] = ()) -> str | None:
    """The variable without which no call can be made; of alternatives, one in `held`."""
    hosted = backend.type in ("anthropic", "gemini") or is_openai_itself(backend)
    if not (hosted or backend.api_key_env):
        return None
    names = key_variables(backend)
    return next((name for name in names if name in held), names[0])


def default_model(backend: Backend) -> str:
    """Empty where only the user can know what the server holds."""
    return backend.model or USUAL[backend.type].model


def is_openai_itself(backend: Backend) -> bool:
    """As against one of the many servers that copy its chat completions."""
    own = USUAL["openai"].url
    return backend.type == "openai" and backend.url.rstrip("/") in ("", own, own[: -len("/v1")])


def base_url(backend: Backend) -> str:
    """The address as the provider's client wants it, whether or not the user typed a version."""
    usual = USUAL[backend.type].url
    url = usual if is_openai_itself(backend) else (backend.url or usual).rstrip("/")
    if backend.type in ("openai", "bedrock"):
        return url
    root = re.sub(r"/v1(beta1?)?(/projects/.*)?$", "", url)
    return f"{root}/v1" if backend.type in ("ollama", "vllm") else root


def check_backend(backend: Backend) -> None:
    """Raises `Invalid`. No message repeats a value, since it may be a key."""
    if backend.type == "scripted":
        if not backend.script:
            raise Invalid("a scripted backend needs its dialog. Add --script FILE.")
        if backend.url or backend.api_key_env:
            raise Invalid("a scripted backend calls no server. Leave out --url and --api-key-env.")
        return
    if backend.script:
        raise Invalid("only a scripted backend reads --script. Use --type scripted, or drop it.")
    if backend.type == "vllm" and not backend.url:
        raise Invalid("a vllm backend needs its address. Add --url http://127.0.0.1:8000.")
    if backend.url:
        check_url(backend.url, "the backend's URL", "--api-key-env")
    if backend.api_key_env:
        check_variable(backend.api_key_env, "--api-key-env")


def check_variable(name: str, option: str) -> None:
    if not _VARIABLE.fullmatch(name) or _KEY_LIKE.search(name):
        raise Invalid(
            f"{option} takes the name of a variable, not the key. "
            "Export the key as MY_KEY, say, and pass MY_KEY, with no $."
        )


def check_url(url: str, what: str, key_option: str) -> None:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or " " in url or not url.isprintable():
        raise Invalid(f"{what} is not an HTTP address. Write it like https://host:8000/v1.")
    if "@" in parts.netloc or "?" in url or "#" in url:
        raise Invalid(
            f"{what} holds credentials, a query or a fragment, and would be stored. "
            f"Remove that part, and name the key's variable with {key_option}."
        )
