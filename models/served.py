"""The client for what an OpenAI-compatible server offers besides chat."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from ..config.errors import ModelError, SettingsError, one_line
from ..config.sections import Served
from .providers import OPENAI_URL

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_TIMEOUT_SECONDS = 300


@asynccontextmanager
async def client_of(served: Served, section: str) -> AsyncIterator["AsyncOpenAI"]:
    """Failures inside the block become ModelErrors that name the section of the settings."""
    import openai

    key = served.api_key.get_secret_value() if served.api_key else ""
    if not (key or served.base_url):
        raise SettingsError(f"Set {section}.base_url or {section}.api_key.")
    # Given no key, the client would send the one in OPENAI_API_KEY to whatever server this is.
    async with openai.AsyncOpenAI(
        base_url=served.base_url or OPENAI_URL,
        api_key=key or "none",
        timeout=_TIMEOUT_SECONDS,
        max_retries=1,
    ) as client:
        try:
            yield client
        except (openai.AuthenticationError, openai.PermissionDeniedError):
            raise ModelError(f"The {section} server refused {section}.api_key.") from None
        except openai.APIError as error:
            said = str(error).replace(key, "…") if key else error
            raise ModelError(f"The {section} server failed: {one_line(said)}") from None
