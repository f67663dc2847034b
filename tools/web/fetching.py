"""Fetches a page and finds its text."""

from ...config.errors import InputError
from ...config.outside import SearchSettings
from ...models.subprocess_worker import SubprocessWorker
from .addresses import Gate
from .download import download
from .reading import readable

READING_SECONDS = 40

_parser = SubprocessWorker()


async def fetch_text(settings: SearchSettings, url: str) -> str:
    url = url.strip() if "://" in url else f"https://{url.strip()}"
    page = await download(url, Gate(settings.private_networks))
    if page.status >= 300:
        raise InputError(f"The site answered {page.status}.")
    text = await _parser.call(readable, page, seconds=READING_SECONDS)
    return text if page.url.rstrip("/") == url.rstrip("/") else f"From {page.url}\n{text}"
