"""Prices and context windows, from the data that ships with genai-prices."""

from contextlib import suppress

from genai_prices import Usage, calc_price
from genai_prices.types import AbstractUsage, PriceCalculation

from remit.definitions.servers import Backend

_SELLERS = {
    "openai": "openai",
    "anthropic": "anthropic",
    "gemini": "google",
    "vertex-google": "google",
    "bedrock": "aws",
}


def cost(backend: Backend, model: str, usage: AbstractUsage | None = None) -> float | None:
    """In dollars, if the price is known."""
    price = _price(backend, model, usage)
    return float(price.total_price) if price else None


def window(backend: Backend, model: str) -> int | None:
    price = _price(backend, model, None)
    return price.model.context_window if price else None


def _price(backend: Backend, model: str, usage: AbstractUsage | None) -> PriceCalculation | None:
    if backend.type not in _SELLERS:
        return None
    usage = usage or Usage(input_tokens=1, output_tokens=1)
    # A known reseller has prices of its own. Any other address is taken for a proxy.
    if backend.url:
        with suppress(LookupError):
            return calc_price(usage, model, provider_api_url=backend.url)
    with suppress(LookupError):
        return calc_price(usage, model, provider_id=_SELLERS[backend.type])
    return None
