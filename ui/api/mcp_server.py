"""The memory as an MCP server, for other assistants."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, time
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field
from pydantic_core import to_jsonable_python

from ...agent import Agent, EverthreadError, Filter, Hit, PastPage
from ...config.errors import one_line
from ...config.limits import storable
from ...config.past import AROUND, PAGE_HITS, SEARCH_HELP, PastKind, PastMode
from ...features.commitments.book import Which
from ...features.shelf.entries import SHARED

MOST_HITS = 50
HIT_CHARS = 2_000
PAGE_CHARS = 20_000

_INSTRUCTIONS = Path(__file__).with_suffix(".md").read_text(encoding="utf-8")
_NAME_CHARS = 60
_EPISODES = 5
_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)

Fields = dict[str, Any]


def memory_server(agent: Agent, *, allow_writes: bool = False) -> MCPServer:
    server = MCPServer(
        "everthread", instructions=_INSTRUCTIONS, log_level=None, subscriptions=False
    )
    tools = _Tools(agent)
    for tool in (tools.search, tools.read_around, tools.refused):
        server.add_tool(_with_error_messages(tool), annotations=_READS)
    for tool in (tools.recall, tools.why, tools.shelf_index, tools.shelf_search, tools.shelf_read):
        server.add_tool(_with_error_messages(tool), annotations=_READS)
    server.add_tool(_with_error_messages(tools.commitments), annotations=_READS)
    if allow_writes or agent.settings.mcp.allow_writes:
        for tool in (tools.remember, tools.shelf_draft):
            server.add_tool(_with_error_messages(tool), annotations=_ADDS)
    return server


class _Tools:
    def __init__(self, agent: Agent) -> None:
        self._refused = agent.refused
        self._memory, self._shelf = agent.memory, agent.shelf
        self._commitments = agent.commitments
        self._past = replace(agent.memory.past, asked="")

    def recall(
        self,
        query: str,
        limit: Annotated[int, Field(ge=1, le=MOST_HITS)] | None = None,
        since: date | None = None,
        until: date | None = None,
        as_of: date | None = None,
    ) -> Fields:
        """Search everything the owner has said, been entries or imported, best match first.

        Write the query as a full question, with names. Without limit, only relevant memories come
        back. since and until bound when they were said; as_of answers as of a past day.
        """
        hits = self._memory.recall(
            query,
            limit,
            since=self._moment(since, time.min),
            until=self._moment(until, time.max),
            as_of=self._moment(as_of, time.max),
        )
        return {"memories": _summaries(hits)}

    def search(
        self,
        queries: list[str] | str = "",
        mode: PastMode = "best",
        since: str = "",
        until: str = "",
        speaker: str = "",
        about: str = "",
        thread: str = "",
        kind: PastKind | None = None,
        offset: int = 0,
        limit: Annotated[int, Field(ge=1, le=MOST_HITS)] = PAGE_HITS,
    ) -> Fields:
        where = Filter(
            since=since, until=until, speaker=speaker, about=about, thread=thread, kind=kind
        )
        return _page(self._past.search(queries, where, mode, offset=offset, limit=limit))

    search.__doc__ = SEARCH_HELP

    def read_around(self, id: str | int, count: int = AROUND) -> Fields:
        """The messages before and after one, or around the one that a fact was drawn from."""
        return _page(self._past.around(id, count))

    def why(self, id: str | int, offset: Annotated[int, Field(ge=0)] = 0) -> Fields:
        """A memory in full, with what it was drawn from and how it has changed.

        If the answer has next_offset, call again with that offset to read on.
        """
        why = self._memory.why(str(id))
        text, stop = why.memory.text, offset + PAGE_CHARS
        return {
            "memory": {**why.memory.metadata(), "text": text[offset:stop]},
            **({"next_offset": stop} if stop < len(text) else {}),
            "withdrawn": why.withdrawn,
            "replaced_by": _summaries(why.replaced_by),
            "replaces": _summaries(why.replaces),
            "conflicts": _summaries(why.conflicts),
            "sources": _summaries(why.sources),
            "derived": _summaries(why.derived),
            "revisions": [{**vars(each), "time": each.time.isoformat()} for each in why.revisions],
        }

    def refused(self) -> Fields:
        """Facts that were proposed and not stored, with the reasons. They are not known to be true.

        Only the owner can accept one.
        """
        found = self._refused.all(MOST_HITS)
        return {"refused": [{**vars(each), "time": each.time.isoformat()} for each in found]}

    def remember(self, text: str, context: Context, replaces: str | int | None = None) -> Fields:
        """Store one lasting fact, as a sentence that makes sense alone.

        It is kept under your name, not as the owner's word. replaces is the id of a fact that an
        assistant stored and that no longer holds.
        """
        fact = self._memory.remember_from(_client_name(context), text, str(replaces or ""))
        return _summaries([fact])[0]

    def commitments(self, state: Which = "open") -> Fields:
        """List what the owner promised or is waiting for, and what their assistant promised.

        who is owner (they are to do it), owed (someone else is) or agent (their assistant is).
        """
        found = self._commitments.all(state, None if state == "open" else MOST_HITS)
        return {"commitments": to_jsonable_python(found)}

    def shelf_index(self, shelf: str = SHARED) -> Fields:
        """List the episodes: the owner's records of past work, with what was decided and rejected.

        A project may have a shelf of its own.
        """
        return {"index": self._shelf.index(shelf), "shelves": self._shelf.names()}

    def shelf_search(self, query: str) -> Fields:
        """Find the episodes, on any shelf, that bear on a question."""
        return {"episodes": _summaries(self._shelf.search(query, _EPISODES))}

    def shelf_read(self, name: str | int) -> Fields:
        """Read an episode by its id, title or path, or a page that the index links to."""
        text, entries = self._shelf.open(name)
        if [entry.text for entry in entries] != [text]:
            return {"text": text}
        about = {
            field: getattr(entries[0], field) for field in ("name", "state", "origin", "outdated")
        }
        return {**about, "text": text}

    def shelf_draft(self, markdown: str, context: Context, shelf: str = SHARED) -> Fields:
        """Draft an episode of the work you did together. It is shelved if the owner accepts it.

        markdown is "# Title", then the sections ## Digest (120 words at most), ## Done, ## Decided,
        ## Rejected, ## Errors and ## Open. shelf names a project.
        """
        draft = self._shelf.propose_from(_client_name(context), markdown, shelf)
        return {"id": str(draft.id), "state": draft.state, "text": draft.text}

    def _moment(self, day: date | None, at: time) -> datetime | None:
        return day and datetime.combine(day, at, self._memory.zone)


def _summaries(hits: list[Hit]) -> list[Fields]:
    return [{**hit.metadata(), "text": hit.matching_part(HIT_CHARS)} for hit in hits[:MOST_HITS]]


def _page(page: PastPage) -> Fields:
    fields = {name: value for name, value in vars(page).items() if name != "hits"}
    periods = [vars(each) for each in page.periods]
    return {**fields, "periods": periods, "memories": _summaries(page.hits)}


def _client_name(context: Context) -> str:
    # Older clients give their name only when they connect, and HTTP keeps no session.
    hello = context.session.client_params
    name = hello.client_info.name if hello else (context.headers or {}).get("user-agent")
    return f"{one_line(storable(name or '').strip() or 'an assistant', _NAME_CHARS)} (MCP)"


def _with_error_messages(tool: Callable[..., Any]) -> Callable[..., Any]:
    """The tool, with our errors passed on: the SDK hides the message of any but its own."""

    @wraps(tool)
    def call(**arguments: Any) -> Any:
        try:
            return tool(**arguments)
        except EverthreadError as error:
            raise ToolError(str(error)) from error

    return call
