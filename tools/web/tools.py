"""`web_search` and `web_fetch`."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...config.errors import InputError
from ...config.outside import SearchSettings
from ...models.aside import Aside
from ..tool import Tool, ToolContext
from .addresses import Gate
from .download import download
from .reading import readable
from .search import search

READING_SECONDS = 40

_reader = Aside()


@dataclass(frozen=True)
class Web:
    settings: SearchSettings

    def tools(self) -> Iterator[Tool]:
        if self.settings.chosen:
            yield Tool.of(self.web_search, risk="read")
        if self.settings.fetch:
            yield Tool.of(self.web_fetch, risk="read", fetches="url")

    async def web_search(self, context: ToolContext, query: str) -> str:
        """Search the web. Gives titles, addresses and snippets."""
        assert self.settings.chosen
        found = await search(self.settings, self.settings.chosen, query)
        entries = (f"{each.title}\n{each.url}\n{each.snippet}".strip() for each in found)
        return "\n\n".join(entries) or "Nothing was found."

    async def web_fetch(self, context: ToolContext, url: str) -> str:
        """Read a public web page or PDF as text."""
        url = url.strip() if "://" in url else f"https://{url.strip()}"
        page = await download(url, Gate(self.settings.private_networks))
        if page.status >= 300:
            raise InputError(f"The site answered {page.status}.")
        text = await _reader.call(readable, page, seconds=READING_SECONDS)
        return text if page.url.rstrip("/") == url.rstrip("/") else f"From {page.url}\n{text}"
