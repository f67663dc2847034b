"""Tools that read and write memory."""

from datetime import UTC, datetime

from ..config.errors import InputError
from ..memory import quoting
from ..memory.facts.claims import is_supported, start_of
from ..memory.facts.facts import checked_fact
from ..memory.facts.policy import Proposal
from ..memory.index.terms import subject_terms, terms_of
from ..memory.record.items import PRIVATE, Origin, load_item, parse_id
from ..models.tokens import head_within
from .exposure import states
from .tool import ToolContext

_FRAME_TOKENS = 60
_CAVEATS = {
    "agent": ", as your own inference: the owner's message does not state it",
    "external": ", as coming from an outside source. If the owner said it, use their own words",
}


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
        return (
            "\n".join(quoting.quote_all(db, excerpts, memory.zone)) or "Nothing relevant was found."
        )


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
    page = quoting.quote(item, (offset, stop), None, context.memory.zone)
    return (
        page
        if stop == len(item.text)
        else f"{page}\n{how_to_read_on(item.id, stop, len(item.text))}"
    )


def memory_remember(
    context: ToolContext, text: str, quote: str = "", since: str = "", replaces: int | str = ""
) -> str:
    """Store a lasting fact at once, when the owner asks you to remember or corrects you.

    text is one sentence that makes sense alone. quote is the words of the owner's newest message
    that state it, copied exactly. since is the date it became true, as YYYY-MM-DD, if that is not
    now. replaces is the #id of a Fact that it ends.
    """
    memory = context.memory
    with memory.record.read() as db:
        message = load_item(db, context.run.id)
    text = checked_fact(text)
    # Without a quote, a fact is the owner's word only if most of its words are.
    terms = subject_terms(text)
    echoes = len(set(terms_of(message.text or "")).intersection(terms)) * 2 >= len(terms)
    stated = message.origin == "owner" and (is_supported(text, quote, message) if quote else echoes)
    origin: Origin = "owner" if stated else "agent"
    if context.swayed:
        origin = "owner" if states(message, text) else "external"
    start = start_of(since, message.time, memory.zone)
    old = [parse_id(replaces)] if replaces else []
    fact = memory.publish(memory.facts.add(Proposal(text, origin, start, message, replaces=old)))
    return f"Stored as #{fact.id}{_CAVEATS.get(origin, '')}."


async def memory_forget(context: ToolContext, ids: list[int | str], matching: str = "") -> str:
    """Erase memories for good, with all that was made of them, when the owner asks you to.

    Give their #ids, or as matching an exact text such as a password. It ends your turn.
    """
    counts = await context.host.forget([str(each) for each in ids], matching or None)
    if not counts:
        raise InputError("Nothing in memory matches that.")
    context.ending = "done"
    return f"That is erased, with every copy and summary. Items erased: {sum(counts.values()):,}."


def how_to_read_on(item_id: int, offset: int, length: int) -> str:
    return f"[{length - offset:,} more characters: memory_read(id={item_id}, offset={offset})]"
