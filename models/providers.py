"""The providers that `everthread setup` offers, and what can be learned by asking a server."""

from dataclasses import dataclass
from typing import Any

from ..config.errors import ModelError, one_line
from ..config.settings import Endpoint

OPENAI_URL = "https://api.openai.com/v1"


@dataclass(frozen=True)
class Provider:
    title: str
    base_url: str
    model: str | None
    """A model to suggest; None to take the server's first."""
    needs_key: bool = True
    context_tokens: int | None = None


PROVIDERS = {
    "openai": Provider("OpenAI", OPENAI_URL, "gpt-5.4-mini"),
    "anthropic": Provider("Anthropic", "https://api.anthropic.com/v1", "claude-sonnet-4-5"),
    "gemini": Provider(
        "Gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "gemini-flash-latest"
    ),
    "openrouter": Provider("OpenRouter", "https://openrouter.ai/api/v1", "openai/gpt-5.4-mini"),
    # Ollama cuts a longer prompt without saying so, and this is its smallest default.
    "ollama": Provider("Ollama", "http://localhost:11434/v1", None, False, context_tokens=4096),
    "llama.cpp": Provider("llama.cpp", "http://localhost:8080/v1", None, False),
}


def served_models(endpoint: Endpoint) -> dict[str, int | None]:
    """The server's models, with their context sizes where it tells. Empty if it keeps no list."""
    import openai

    url = (endpoint.base_url or OPENAI_URL).rstrip("/")
    key = endpoint.api_key.get_secret_value() if endpoint.api_key else ""
    with openai.OpenAI(base_url=url, api_key=key or "none", timeout=10, max_retries=0) as client:
        try:
            # Anthropic lists its models only to callers that use its own headers.
            native = {"x-api-key": key, "anthropic-version": "2023-06-01"}
            headers = native if url == PROVIDERS["anthropic"].base_url else None
            listed = [model.to_dict() for model in client.models.list(extra_headers=headers).data]
        except (openai.AuthenticationError, openai.PermissionDeniedError):
            raise ModelError(f"{url} refused the API key. Run `everthread setup`.") from None
        except openai.APIConnectionError as error:
            raise ModelError(f"{url} cannot be reached: {one_line(error.__cause__)}.") from None
        except (openai.APIError, AttributeError, TypeError):
            return {}
        if any(model.get("owned_by") == "llamacpp" for model in listed):
            running = _llama_cpp_context(client, url)
            return {str(model["id"]): running for model in listed}
    sizes: Any = ((m["id"], m.get("context_length") or m.get("max_model_len")) for m in listed)
    return dict(sizes)


def _llama_cpp_context(client: Any, url: str) -> int | None:
    """Its model list gives the size a model was trained with, not the one it was started with."""
    import openai

    try:
        properties = client.get(f"{url.removesuffix('/v1')}/props", cast_to=object)
        return properties["default_generation_settings"]["n_ctx"] or None
    except (openai.APIError, KeyError, TypeError):
        return None
