"""The reader: a model that searches and follows links freely, because it knows nothing private.

Its prompt is built here, from the owner's request and the facts that they marked fit to share.
No word of the calling model's reaches it unapproved, so it starts with only trusted text in view.
"""

import asyncio
import json
from collections import OrderedDict
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from ...config.errors import EverthreadError, InputError
from ...config.sections import SearchSettings
from ...memory.facts.facts import shared_facts
from ...models.chat import Request, ToolCall, Wire
from ...models.tokens import count_tokens, head_within
from ...record.branches import Branch
from ...record.details import MessageDetail, ToolResultDetail
from ...record.items import Item, load_item, load_items
from ..hooks import HookCall
from ..tool import Tool, ToolContext
from .page import fetch_text
from .search import listing, search

ROUNDS, CALLS = 8, 16
EARLIER_REQUESTS = 3

_PROMPT = Path(__file__).with_name("reader.md").read_text(encoding="utf-8")
_PAGE_TOKENS = 3_000
_REQUEST_TOKENS = 2_000
_REPORTS_KEPT = 32
_LOOK_BACK = 20


@dataclass
class ReaderReport:
    text: str = ""
    steps: list[str] = field(default_factory=list)
    """A line for each of its steps."""
    addresses: list[str] = field(default_factory=list)
    """What the engine gave for the queries that it wrote before it had read anything."""

    def __str__(self) -> str:
        parts = [self.text or "The reader gave no report."]
        if self.addresses:
            parts.append("\n".join(["Its first search results:", *self.addresses]))
        if self.steps:
            parts.append("\n".join(self.steps))
        return "\n\n".join(parts)


@dataclass(frozen=True)
class _PastRequest:
    request: Item
    report: Item


@dataclass
class _CachedReport:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    report: ReaderReport | None = None


class WebReader:
    def __init__(self) -> None:
        self._reports: OrderedDict[tuple[int, str], _CachedReport] = OrderedDict()

    async def research(self, context: ToolContext, settings: SearchSettings, extra: str) -> str:
        """The report. A request is read once: a site could count how often the reader comes."""
        request = await asyncio.to_thread(lambda: context.taint.request)
        if not (request or extra):
            raise InputError("No request of the owner's began this turn. Put the task in extra.")
        key = (request.id if request else context.run.id, extra)
        cached = self._reports.setdefault(key, _CachedReport())
        if len(self._reports) > _REPORTS_KEPT:
            self._reports.popitem(last=False)
        async with cached.lock:
            if not cached.report:
                earlier = await asyncio.to_thread(_earlier_requests, context, request)
                task = await asyncio.to_thread(_task, context, request, earlier, extra)
                reader = _ReaderRun(context, settings, earlier)
                try:
                    cached.report = await reader.run(task)
                finally:
                    if reader.report.steps:  # One that broke off has been to the web all the same.
                        cached.report = reader.report
        context.addresses += cached.report.addresses
        context.shares_request = bool(cached.report.steps)
        return str(cached.report)

    def drop_reports(self) -> None:
        self._reports.clear()


class _ReaderRun:
    """One run of the reader's model, with tools of its own."""

    def __init__(
        self, context: ToolContext, settings: SearchSettings, earlier: list[_PastRequest]
    ) -> None:
        self._context, self._host, self._settings = context, context.host, settings
        own = (Tool.of(self.web_search), Tool.of(self.web_fetch))
        self._tools = {tool.name: tool for tool in own if self._host.offers(tool.name)}
        self._earlier = earlier
        if earlier:
            rereading = Tool.of(self.earlier_reports)
            self._tools[rereading.name] = rereading
        self.report, self._has_read = ReaderReport(), False
        self._pages: dict[str, str] = {}
        self._room = self._host.context_tokens // 2
        self._page_tokens = min(_PAGE_TOKENS, self._room // 4)

    async def run(self, task: str) -> ReaderReport:
        messages: list[Wire] = [
            {"role": "system", "content": _PROMPT},
            {"role": "user", "content": task},
        ]
        schemas, calls = [tool.schema for tool in self._tools.values()], 0
        for number in range(ROUNDS + 1):
            goes_on = number < ROUNDS and calls < CALLS and self._room > 0
            request = Request([*messages], schemas, goes_on, stable_messages=len(messages))
            answer = await self._host.consult(request, self._context.run.terms.tier)
            self.report.text = answer.text
            if not (goes_on and answer.tool_calls):
                break
            made = answer.tool_calls
            results = await asyncio.gather(*map(self._result_of, made[: CALLS - calls]))
            results += ["Error: No calls are left. Write your report."] * (len(made) - len(results))
            messages.append(answer.as_message())
            for call, result in zip(made, results, strict=True):
                shown = head_within(result, max(self._room, 100))
                self._room -= count_tokens(shown)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": shown})
            calls, self._has_read = calls + len(made), True
        return self.report

    async def web_search(self, query: str) -> str:
        """Search the web. Gives titles, addresses and snippets."""
        assert self._settings.chosen
        self._note(f"Searched for: {query}")
        found = await search(self._settings, self._settings.chosen, query)
        if not self._has_read:
            self.report.addresses += (each.url for each in found)
        return listing(found)

    async def web_fetch(self, url: str, offset: int = 0) -> str:
        """Read a public web page or PDF as text, from a character offset."""
        if url not in self._pages:
            self._note(f"Opened: {url}")
            self._pages[url] = await fetch_text(self._settings, url)
        rest = self._pages[url][max(offset, 0) :]
        part = head_within(rest, self._page_tokens)
        if part == rest:
            return part or "The page ends before that."
        return f"{part}\n[It goes on at offset {max(offset, 0) + len(part)}.]"

    async def earlier_reports(self) -> str:
        """Read your reports on the earlier requests, if the newest asks for more on those."""
        # They are untrusted, so they are not in the first prompt: a page could else have the
        # reader send out the owner's next message, whatever that is about.
        self._note("Reread its earlier reports.")
        share = self._page_tokens // len(self._earlier)
        return "\n\n".join(head_within(each.report.text or "", share) for each in self._earlier)

    def _note(self, step: str) -> None:
        self.report.steps.append(line := " ".join(step.split())[:500])
        self._host.think(f"{line}\n")

    async def _result_of(self, call: ToolCall) -> str:
        thread = self._context.run.thread
        try:
            if not (tool := self._tools.get(call.name)):
                raise InputError(f"There is no tool named {call.name!r}.")
            arguments = tool.parse(_as_object(call.arguments))
            await self._host.hook(HookCall("before_tool", thread, call.arguments, call.name))
            result = await tool.call(self._context, arguments)
        except EverthreadError as error:
            return f"Error: {error}"
        await self._host.hook(HookCall("after_tool", thread, result, call.name))
        return result


def _earlier_requests(context: ToolContext, request: Item | None) -> list[_PastRequest]:
    """The thread's last few requests that the reader took up, oldest first, for a follow-up."""
    if not request:
        return []
    found = []
    with context.memory.record.read() as db:
        branch = Branch.ending_at(db, request.id)
        for reply in branch.messages(db, max(branch.length - _LOOK_BACK, 0), branch.length):
            detail = MessageDetail.of(reply.detail)
            results = load_items(db, detail.results).values()
            reports = [each for each in results if ToolResultDetail.of(each.detail).shares_request]
            asked = load_item(db, detail.run) if reports and detail.run else None
            if asked and asked.text and asked.is_trusted:
                found.append(_PastRequest(asked, reports[-1]))
    return found[-EARLIER_REQUESTS:]


def _task(
    context: ToolContext, request: Item | None, earlier: list[_PastRequest], extra: str
) -> str:
    """All that the reader is told at first."""
    memory = context.memory
    with memory.record.read() as db:
        facts = [fact.text for fact in shared_facts(db)]
    parts = [f"Today is {datetime.now(memory.zone):%Y-%m-%d}."]
    if facts:
        parts.append("\n".join(["About the owner:", *(f"- {fact}" for fact in facts)]))
    parts += (f"An earlier request, already answered:\n{_text_of(e.request)}" for e in earlier)
    if request:
        parts.append(f"The owner's request:\n{_text_of(request)}")
    if extra:
        parts.append(f"The assistant adds, with the owner's approval:\n{extra}")
    return "\n\n".join(parts)


def _text_of(request: Item) -> str:
    return head_within(request.text or "", _REQUEST_TOKENS)


def _as_object(arguments: str) -> Wire:
    try:
        read = json.loads(arguments)
    except (ValueError, RecursionError):
        read = None
    if not isinstance(read, dict):
        raise InputError("The arguments were not a whole JSON object.")
    return read
