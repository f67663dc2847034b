"""Tools that read memory."""

from datetime import UTC, datetime

from ..config.errors import InputError
from ..memory.quoting import quote, quote_all
from ..memory.record.items import PRIVATE, load_item, parse_id
from ..models.tokens import head_within
from .tool import ToolContext

_FRAME_TOKENS = 60


def memory_recall(context: ToolContext, query: str) -> str:
    """Search everything the owner has ever said or imported, in every thread.

    Write the query as a full question with names, and with a date if you know one.
    """
    memory = context.memory
    budget = min(memory.settings.recall.budget_tokens, context.result_tokens * 9 // 10)
    hits = memory.search.run(query, datetime.now(UTC), context.scope, budget, None)
    excerpts = [excerpt for hit in hits for excerpt in hit.excerpts]
    context.sources += (excerpt[0] for excerpt in excerpts)
    with memory.record.read() as db:
        return "\n".join(quote_all(db, excerpts, memory.zone)) or "Nothing relevant was found."


def memory_read(context: ToolContext, id: int | str, offset: int = 0) -> str:
    """Read on in a long message, memory or tool result. Give its #id and a character offset."""
    with context.memory.record.read() as db:
        item = load_item(db, parse_id(id))
    if item.text is None or item.replaced or context.scope.audience not in (PRIVATE, item.audience):
        raise InputError(f"Nothing has the id {item.id}.")
    if not 0 <= offset < len(item.text):
        raise InputError(f"#{item.id} has {len(item.text)} characters.")
    context.sources.append(item.id)
    page_tokens = max(context.result_tokens - _FRAME_TOKENS, _FRAME_TOKENS) * 3 // 4
    stop = offset + len(head_within(item.text[offset:], page_tokens))
    page = quote(item, (offset, stop), None, context.memory.zone)
    return (
        page
        if stop == len(item.text)
        else f"{page}\n{how_to_read_on(item.id, stop, len(item.text))}"
    )


def how_to_read_on(item_id: int, offset: int, length: int) -> str:
    return f"[{length - offset:,} more characters: memory_read(id={item_id}, offset={offset})]"
