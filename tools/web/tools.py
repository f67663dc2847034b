"""`web_search`, `web_fetch` and `web_research`."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from ...config.sections import SearchSettings
from ...record.items import PRIVATE
from ..taint import Objection
from ..tool import Arguments, Risk, Tool, ToolContext
from .page import fetch_text
from .reader import WebReader
from .search import listing, search

_REPORT_CHARS = 8_000
_NOT_SENT = (
    "Your query was not sent, since outside text is in view. The reader looked up the owner's "
    "request instead. If that misses, call web_research with what it lacked in extra.\n\n"
)


@dataclass(frozen=True)
class WebTools:
    settings: SearchSettings
    reader: WebReader = field(default_factory=WebReader)

    def tools(self) -> Iterator[Tool]:
        tool = partial(Tool.of, core=True, risk="read")
        if self.settings.chosen:
            guard = self._objection_to_query
            yield tool(
                self.web_search, guard=guard, offered_to="anyone", result_chars=_REPORT_CHARS
            )
        if self.settings.fetch:
            yield tool(self.web_fetch, fetches="url", offered_to="group")
        if self.settings.chosen or self.settings.fetch:
            yield tool(self.web_research, risk=_risk_of_research, result_chars=_REPORT_CHARS)

    async def web_search(self, context: ToolContext, query: str) -> str:
        """Search the web. Once you have read a result, use web_research instead."""
        assert self.settings.chosen
        if await asyncio.to_thread(self._goes_to_reader, context):
            return _NOT_SENT + await self.reader.research(context, self.settings, "")
        found = await search(self.settings, self.settings.chosen, query)
        context.addresses += (each.url for each in found)
        return listing(found)

    async def web_fetch(self, context: ToolContext, url: str) -> str:
        """Read a page or PDF: the owner's address or up to 3 search results, copied exactly."""
        return await fetch_text(self.settings, url)

    async def web_research(self, context: ToolContext, extra: str = "") -> str:
        """Have a reader search and follow links for the owner's request, which it is given.
        Leave extra empty if you can: it tells the reader more, and needs approval."""
        return await self.reader.research(context, self.settings, extra.strip())

    def _goes_to_reader(self, context: ToolContext) -> bool:
        """Whether the reader takes this search: a tainted one that opens a turn's reading."""
        taint = context.taint
        if not (taint.tainted and context.host.offers(self.web_research.__name__)):
            return False
        return bool(taint.request) and not taint.is_direct

    def _objection_to_query(self, context: ToolContext, _: Arguments) -> Objection | None:
        # A group's prompt holds nothing private, and its members cannot approve.
        if context.run.audience != PRIVATE or self._goes_to_reader(context):
            return None
        return Objection("A query can carry data out. web_research needs no approval.")


def _risk_of_research(arguments: Arguments) -> Risk:
    """Outward if it adds to the task: what the reader is told, a page can have it send."""
    return "outward" if arguments["extra"].strip() else "read"
