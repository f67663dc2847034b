"""The table of known providers, which of them an endpoint is, and what its requests cost."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from ..config.errors import SettingsError
from ..config.models import PROGRAMS, Endpoint, Prices
from .chat import Usage

OPENAI_URL = "https://api.openai.com/v1"


@dataclass(frozen=True)
class Provider:
    """A service, or a kind of server, that `setup` offers."""

    title: str
    api: str
    base_url: str
    """That of its OpenAI-compatible layer, which images need. `api` finds its own from it."""
    needs_key: bool = True
    model: str | None = None
    """The one to use if the settings name none."""
    main: tuple[str, ...] = ()
    """Patterns for the listed names that `setup` suggests, best first."""
    fast: tuple[str, ...] = ()
    """The same, of the cheap models for background work."""
    price_list: str | None = None
    """Its name in genai-prices."""
    is_self_hosted: bool = False


PROVIDERS = {
    "openai": Provider(
        "OpenAI",
        "responses",
        OPENAI_URL,
        model="gpt-5.4-mini",
        main=(r"gpt-[\d.]+-(terra|mini)", r"gpt-[\d.]+(-sol)?"),
        fast=(r"gpt-[\d.]+-(luna|nano)", r"gpt-[\d.]+-mini"),
        price_list="openai",
    ),
    "anthropic": Provider(
        "Anthropic",
        "messages",
        "https://api.anthropic.com/v1",
        model="claude-sonnet-5-6",
        main=("claude-sonnet.*", "claude-opus.*"),
        fast=("claude-haiku.*",),
        price_list="anthropic",
    ),
    "gemini": Provider(
        "Gemini",
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        model="gemini-flash-latest",
        main=("gemini-flash-latest", r"gemini-[\d.]+-flash", "gemini-.*"),
        fast=("gemini-flash-lite-latest", r"gemini-[\d.]+-flash-lite"),
        price_list="google",
    ),
    "openrouter": Provider(
        "OpenRouter",
        "chat",
        "https://openrouter.ai/api/v1",
        model="openai/gpt-5.4-mini",
        main=(r"anthropic/claude-sonnet-[\d.]+", r"openai/gpt-[\d.]+-(terra|mini)"),
        fast=(r"anthropic/claude-haiku-[\d.]+", r"openai/gpt-[\d.]+-(luna|nano)"),
        price_list="openrouter",
    ),
    "deepseek": Provider(
        "DeepSeek",
        "chat",
        "https://api.deepseek.com/v1",
        main=("deepseek.*-pro", "deepseek-chat"),
        fast=("deepseek.*-flash",),
        price_list="deepseek",
    ),
    "ollama": Provider("Ollama", "ollama", "http://localhost:11434/v1", False, is_self_hosted=True),
    "llama.cpp": Provider(
        "llama.cpp", "chat", "http://localhost:8080/v1", False, is_self_hosted=True
    ),
    "claude-code": Provider(
        "Claude Code",
        "claude-code",
        "",
        False,
        model="sonnet",
        main=("sonnet",),
        fast=("haiku",),
        price_list="anthropic",
    ),
    "codex": Provider(
        "Codex",
        "codex",
        "",
        False,
        model="gpt-6.2-sol",
        main=(r"gpt-[\d.]+-sol",),
        fast=(r"gpt-[\d.]+-luna",),
        price_list="openai",
    ),
    "other": Provider("another server", "chat", "", False),
}
OTHER = PROVIDERS["other"]

_OLLAMA_PORT = 11434
# Nobody can host these, so whatever serves them charges about the maker's prices.
_PROPRIETARY = re.compile(r"claude-|gemini-|gpt-\d")


def provider_of(endpoint: Endpoint) -> Provider:
    """The one that the settings name, or that the address or else the protocol shows."""
    if endpoint.api in PROGRAMS:
        return PROVIDERS[endpoint.api]
    if endpoint.provider:
        return PROVIDERS[endpoint.provider]
    if not endpoint.base_url:
        api = endpoint.api if endpoint.api not in (None, "chat") else "responses"
        return next((each for each in PROVIDERS.values() if each.api == api), OTHER)
    address = urlsplit(endpoint.base_url)
    if address.netloc.endswith(f":{_OLLAMA_PORT}") or endpoint.api == "ollama":
        return PROVIDERS["ollama"]
    hosted = (each for each in PROVIDERS.values() if each.needs_key)
    return next((e for e in hosted if urlsplit(e.base_url).hostname == address.hostname), OTHER)


def api_of(endpoint: Endpoint) -> str:
    return endpoint.api or provider_of(endpoint).api


def program_of(endpoint: Endpoint) -> str | None:
    """The maker's program that it runs through, if it does."""
    return api if (api := api_of(endpoint)) in PROGRAMS else None


def is_same_server(one: Endpoint, other: Endpoint) -> bool:
    return (url_of(one), program_of(one)) == (url_of(other), program_of(other))


def url_of(endpoint: Endpoint) -> str:
    return (endpoint.base_url or provider_of(endpoint).base_url).rstrip("/")


def model_name(endpoint: Endpoint) -> str:
    provider = provider_of(endpoint)
    if not (name := endpoint.name or provider.model):
        raise SettingsError(
            f"Name the model to use at {url_of(endpoint)}: set model.name, or run "
            "`everthread setup`."
        )
    is_hosted = provider.needs_key and url_of(endpoint) == provider.base_url
    if is_hosted and not (endpoint.api_key or endpoint.headers):
        # Or a forgotten base_url would send the owner's memories to that provider.
        missing = "no api_key" if endpoint.base_url else "neither a base_url nor an api_key"
        raise SettingsError(f"{name} has {missing}. Run `everthread setup`.")
    return name


def cost_of(usage: Usage, endpoint: Endpoint, *, kept_long: bool = False) -> float | None:
    """US dollars, if prices are known. `kept_long` tells that the cache was written for hours."""
    if endpoint.prices.input is not None:
        return _by_own_prices(usage, endpoint.prices)
    if program_of(endpoint) and not endpoint.api_key:  # The plan is paid for already.
        return 0.0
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
