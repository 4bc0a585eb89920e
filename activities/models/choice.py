"""Which backend and model a task calls, and whether the envelope lets it."""

from collections.abc import Sequence
from typing import NamedTuple

from remit.activities.models.prompt import ModelFailure
from remit.definitions.chain import ExecuteConfig
from remit.definitions.macros import Macros
from remit.definitions.servers import Backend
from remit.definitions.templates import expand
from remit.policies.envelope import Envelope


class Candidate(NamedTuple):
    backend: Backend
    model: str


def candidates(
    config: ExecuteConfig, backends: Sequence[Backend], macros: Macros, fallback: bool
) -> list[Candidate]:
    """In the order to try them. A provider is a backend's name, or else its type."""
    if not backends:
        raise ModelFailure("fatal", "no backend is set up. Add one with `remit backend add`")
    providers = [p for p in (expand(config.provider, macros), *config.providers) if p]
    models = [m for m in (expand(config.model, macros), *config.models) if m]
    if fallback:
        models = [config.retry_policy.fallback_model_id]
    named = [
        backend
        for provider in providers
        for backend in [b for b in backends if b.name == provider]
        or [b for b in backends if b.type == provider]
    ]
    if not named and providers and backends[0].type != "scripted":
        wanted = " or ".join(providers)
        raise ModelFailure(
            "fatal", f"there is no backend {wanted}. Add it with `remit backend add`"
        )
    found = [Candidate(b, m) for b in named or backends[:1] for m in models or [b.model] if m]
    if not found:
        raise ModelFailure("fatal", "no model is named. Run `remit config set default-model NAME`")
    return list(dict.fromkeys(found))


def objection(candidate: Candidate, envelopes: Sequence[tuple[str, Envelope]]) -> str | None:
    for name, envelope in envelopes:
        models, backends = envelope.compute.model_allowlist, envelope.compute.backend_allowlist
        if models and candidate.model not in models:
            return f'model "{candidate.model}" is not in the modelAllowlist of envelope "{name}"'
        if backends and (backend := candidate.backend.name) not in backends:
            return f'backend "{backend}" is not in the backendAllowlist of envelope "{name}"'
    return None
