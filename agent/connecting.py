"""Tries a chat model, and saves it if it answers."""

import asyncio
from collections.abc import Callable

from ..config.editing import update_settings
from ..config.errors import InputError
from ..config.loading import validate
from ..config.paths import Home
from ..models.providers import PROVIDERS, Provider, served_models
from ..models.tiers import try_model

CHOICES = {**PROVIDERS, "other": Provider("another OpenAI-compatible server", "", None, False)}


def connect_model(
    home: Home,
    provider: Provider,
    url: str | None,
    key: str | None,
    choose: Callable[[str | None], str | None],
) -> str:
    """The model's name. `choose` is given the name to suggest, and answers with the one to use."""
    if not (url or provider.base_url):
        raise InputError("Give the server's address, such as http://localhost:8000/v1.")
    chosen = {"base_url": url or provider.base_url, "api_key": key or None, "retries": 1}
    served = served_models(validate({"model": chosen}, "setup").model)
    name = choose(provider.model or next(iter(served), None))
    chosen |= {"name": name, "context_tokens": served.get(name or "") or provider.context_tokens}
    asyncio.run(try_model(validate({"model": chosen}, "setup").model))
    del chosen["retries"]
    update_settings(home, {f"model.{setting}": value for setting, value in chosen.items()})
    return str(name)
