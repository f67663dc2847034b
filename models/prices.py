"""What a request costs in US dollars, by the owner's own prices or those of genai-prices."""

import re

from ..config.models import Endpoint, Prices
from .chat import Usage
from .providers import provider_of, url_of

# Nobody can host these, so whatever serves them charges about the maker's prices.
_PROPRIETARY = re.compile(r"claude-|gemini-|gpt-\d")


def cost_of(usage: Usage, endpoint: Endpoint, *, kept_long: bool = False) -> float | None:
    """None if no prices are known. `kept_long` tells that the cache was written for hours."""
    if endpoint.prices.input is not None:
        return _by_own_prices(usage, endpoint.prices)
    provider = provider_of(endpoint)
    if provider.is_self_hosted:
        return None if usage.model.endswith("cloud") else 0.0
    places = [{"provider_id": provider.price_list}] if provider.price_list else []
    if not places and url_of(endpoint).startswith("https://"):
        places.append({"provider_api_url": url_of(endpoint)})
    if _PROPRIETARY.match(usage.model):
        places.append({})
    for place in places:
        try:
            return _by_list_prices(usage, place, kept_long)
        except (LookupError, ValueError):
            continue
    return None


def _by_own_prices(usage: Usage, prices: Prices) -> float:
    plain = usage.input_tokens - usage.cached_tokens - usage.written_tokens
    parts = (
        (plain, prices.input),
        (usage.cached_tokens, prices.input if prices.cache_read is None else prices.cache_read),
        (usage.written_tokens, prices.input if prices.cache_write is None else prices.cache_write),
        (usage.output_tokens, prices.output),
    )
    return sum(tokens * (price or 0) for tokens, price in parts) / 1_000_000


def _by_list_prices(usage: Usage, place: dict[str, str], kept_long: bool) -> float:
    import genai_prices

    def price(**tokens: int) -> float:
        counted = genai_prices.Usage(**tokens)
        return float(genai_prices.calc_price(counted, usage.model, **place).total_price)  # pyright: ignore[reportCallIssue, reportArgumentType]

    # Anthropic and OpenAI both charge twice the input price for a long-lived write, and the list
    # has that rate for only one of them.
    doubled = usage.written_tokens if kept_long else 0
    return price(input_tokens=doubled) + price(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.written_tokens - doubled,
        output_tokens=usage.output_tokens,
    )
