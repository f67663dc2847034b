"""The model's tool to search, list and outline the past, and its reading around a memory."""

from dataclasses import replace

from ...config.past import MOST_PAGE_HITS, SEARCH_HELP, Filter, PastKind, PastMode
from ...memory import quoting
from ...memory.budgets import Budgets
from ...memory.past.pages import PastPage
from ...memory.past.past import Past
from ..tool import Tool, ToolContext

_PAGE_TOKENS = 2_200
_PAGE_CHARS = 10_000


def search_tool() -> Tool:
    return Tool.of(
        memory_search,
        risk="read",
        external=False,
        offered_to="group",
        category="lists, counts and outlines of the past",
        result_chars=_PAGE_CHARS,
    )


def memory_search(
    context: ToolContext,
    queries: list[str] | str = "",
    mode: PastMode = "best",
    since: str = "",
    until: str = "",
    speaker: str = "",
    about: str = "",
    thread: str = "",
    kind: PastKind | None = None,
    offset: int = 0,
) -> str:
    where = Filter(since=since, until=until, speaker=speaker, about=about, thread=thread, kind=kind)
    room = Budgets.of(context.memory.settings, context.host.context_tokens).tool_results
    past = _past(context, min(_PAGE_TOKENS, room * 3 // 4))
    page = past.search(queries, where, mode, offset=offset, limit=MOST_PAGE_HITS)
    written = _written(context, page)
    if page.next_offset:
        return f"{written}\n[For more, make the same call with offset={page.next_offset}]"
    if queries and not page.total and mode in ("all", "latest"):
        return f"{written} This mode needs the very words: try fewer or others, or mode best."
    return written


memory_search.__doc__ = SEARCH_HELP


def read_around(context: ToolContext, memory_id: int | str, count: int) -> str:
    past = _past(context, context.result_tokens * 9 // 10)
    return _written(context, past.around(memory_id, count))


def _past(context: ToolContext, tokens: int) -> Past:
    asked = context.taint.message.text or ""
    return replace(context.memory.past, scope=context.scope, tokens=tokens, asked=asked)


def _written(context: ToolContext, page: PastPage) -> str:
    """The page as lines. The result takes its origin, taint and erasure from what it quotes."""
    lines = [page.summary]
    with context.memory.record.read() as db:
        for heading, hits in page.sections():
            excerpts = [excerpt for hit in hits for excerpt in hit.excerpts]
            context.sources += (excerpt[0] for excerpt in excerpts)
            lines += [heading, *quoting.quote_all(db, excerpts, context.memory.zone)]
    return "\n".join(filter(None, lines))
