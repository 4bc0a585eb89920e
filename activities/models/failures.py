"""Says what a provider's error means for the run, and what to do about it."""

import re

import httpx2
from pydantic_ai import exceptions as errors

from remit.activities.keys import MissingKey
from remit.activities.models.credentials import Credentials
from remit.activities.models.prompt import FailureKind, ModelFailure, Prompt
from remit.definitions.backends import USUAL, base_url, key_variables
from remit.definitions.servers import BackendType

_MAX_DETAIL = 500
_WRONG_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)")
_TOO_LONG = re.compile(r"exceeds? the (available )?context|context (length|window|size) exceeded")


def explain(error: Exception, prompt: Prompt, held: Credentials) -> Exception:
    if isinstance(error, MissingKey | ModelFailure):
        return error
    backend = prompt.backend
    status = getattr(error, "status_code", 0)
    detail = _detail(error, backend.type, held)
    wait = getattr(error, "retry_after", None) or _google_wait(error)

    def failure(kind: FailureKind, cause: str, fix: str = "") -> ModelFailure:
        said = f" ({detail})" if detail else ""
        return ModelFailure(kind, f'backend "{backend.name}" {cause}{said}. {fix}'.strip(), wait)

    if status in (401, 403) or _is_sign_in_fault(error):
        if status == 401 and not held.key and backend.type in ("openai", "ollama", "vllm"):
            return MissingKey(key_variables(backend)[0])
        if status == 401:
            detail = ""  # It tends to quote a part of the key.
        if held.key:
            fix = f"Export a valid key that may use {prompt.model} as {held.variable}, and rerun."
            return failure("fatal", f"refused the key in {held.variable}", fix)
        return failure("fatal", "refused the credentials", _sign_in(prompt))
    if status == 421 or 300 <= status < 400:
        return failure("fatal", "sends requests elsewhere", "Add it again with its final URL.")
    if isinstance(error, errors.ModelQuotaExceededError) and not wait:
        return failure("fatal", "has no credit or quota left", "Check the account's billing.")
    if isinstance(error, errors.ModelRateLimitError) or status == 429:
        return failure("rate_limit", "is limiting the rate of calls")
    if isinstance(error, errors.ModelContextWindowExceededError) or (
        status == 413 or (status == 400 and _TOO_LONG.search(detail))
    ):
        fix = 'Lower the chain\'s "token_limit", or set "shift" on the task.'
        return failure("overflow", f"found the conversation too long for {prompt.model}", fix)
    if isinstance(error, errors.ModelNotFoundError) or status == 404:
        fix = "Choose one with `remit config set default-model NAME`"
        fix += f", or check the URL {backend.url}." if backend.url else "."
        return failure("fatal", f'has no model "{prompt.model}"', fix)
    if isinstance(error, TimeoutError | errors.ModelTimeoutError):
        return failure("transient", "went silent")
    if isinstance(error, errors.ModelConnectionError | httpx2.TransportError):
        fix = f"Check that {base_url(backend) or 'the service'} is up and can be reached."
        return failure("transient", "could not be reached, or hung up", fix)
    if _is_passing(error, status):
        return failure("transient", f"failed with HTTP {status}" if status >= 400 else "failed")
    return failure(
        "fatal", "could not take the request", "Check the backend and the task's config."
    )


def _is_sign_in_fault(error: Exception) -> bool:
    from_library = type(error).__module__.startswith(("google.auth", "botocore"))
    named = re.search("Credential|Refresh|Token|Profile|SSO", type(error).__name__)
    return bool(
        isinstance(error, errors.ModelAuthenticationError)
        or _WRONG_KEY.search(str(error))
        or (from_library and named and not getattr(error, "retryable", False))
    )


def _is_passing(error: Exception, status: int) -> bool:
    if status >= 400:
        return status >= 500 or status in (408, 409, 424)
    if isinstance(error, errors.ModelRequestRejectedError | errors.ContentFilterError):
        return False
    # What is left of these is a stream that was garbled, or that ended in an error.
    garbled = isinstance(error, errors.ModelAPIError | errors.UnexpectedModelBehavior)
    return garbled or type(error).__module__.startswith("google.auth")


def _sign_in(prompt: Prompt) -> str:
    if prompt.backend.type == "vertex-google":
        return "Set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`."
    if prompt.backend.type == "bedrock":
        return "Renew AWS_ACCESS_KEY_ID and its secret, or sign in to AWS_PROFILE, and rerun."
    return f"Export a key as {key_variables(prompt.backend)[0]}, and rerun."


def _google_wait(error: Exception) -> float:
    """Google puts it in the body, not in a header."""
    found = re.search(r"retryDelay\W+(\d+(?:\.\d+)?)s", str(error))
    return float(found[1]) if found else 0


def _detail(error: Exception, kind: BackendType, held: Credentials) -> str:
    """The provider's own words, on one line and with no key in them."""
    said = getattr(error, "body", None) or str(error)
    for key in ("error", "Error", "message", "Message"):
        if isinstance(said, dict):
            said = said.get(key, said)
    text = str(said)
    secrets = (held.key, *(held.others.get(name) for name in USUAL[kind].secrets))
    for secret in filter(None, secrets):
        text = text.replace(secret, "[redacted]")
    line = " ".join(text[: _MAX_DETAIL * 4].split())[:_MAX_DETAIL]
    return "".join(filter(str.isprintable, line)).rstrip(".")
