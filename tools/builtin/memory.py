"""Tools that read and write memory."""

import asyncio
import logging
from datetime import UTC, datetime
from functools import partial

from ...config.errors import InputError, ModelError
from ...config.settings import Settings
from ...memory import quoting
from ...memory.erasure.plans import Preview
from ...memory.facts import refusals
from ...memory.facts.claims import NO_QUOTE, find_quote, start_of
from ...memory.facts.comparison import supersedes
from ...memory.facts.facts import checked_fact
from ...memory.facts.policy import Proposal
from ...memory.facts.refusals import Refusal
from ...memory.facts.verifying import (
    DOUBTED,
    FactOpinion,
    Statement,
    holds_others_words,
    recent_talk,
    verify,
)
from ...memory.passed_on import is_passed_on
from ...memory.search.updating import with_companions
from ...models.tokens import head_within
from ...record.items import PRIVATE, Item, Origin, are_unchanged, load_item, parse_id
from ..tool import Arguments, Tool, ToolContext, no_objection
from .past import read_around, search_tool

log = logging.getLogger(__name__)

_FRAME_TOKENS = 60
_CAVEATS = {
    "agent": ", as your own inference: the owner's message does not state it",
    "external": ", as coming from an outside source: the owner's message does not state it",
}
_PIN_STAYS = (
    "#{id} is the owner's own sentence, pinned word for word, so it has not changed. To put it "
    "right now, call memory_pin with unpin={id} and all of the sentence as it should read."
)


def tools(settings: Settings) -> list[Tool]:
    """Those that the settings switch on."""
    tool = partial(Tool.of, external=False, core=True)
    found = [tool(memory_read, risk="read", offered_to="group")]
    if settings.recall.enabled:
        found.append(tool(memory_recall, risk="read", role="recall", offered_to="group"))
        found.append(search_tool())
    if settings.memory.facts:
        # It needs no approval, since what the owner did not say is never stored as their word.
        found.append(tool(memory_remember, risk="memory", guard=no_objection, offered_to="group"))
    return [*found, tool(memory_forget, risk="destructive", preview=_preview_forget)]


def memory_recall(context: ToolContext, query: str) -> str:
    """Search everything the owner has ever said or imported, in every thread.

    Write the query as a full question with names, and with a date if you know one.
    """
    memory = context.memory
    budget = min(memory.settings.recall.budget_tokens, context.result_tokens * 9 // 10)
    hits = memory.search.run(query, datetime.now(UTC), context.scope, budget, None, insist=True)
    excerpts = [excerpt for hit in hits for excerpt in hit.excerpts]
    context.sources += (excerpt[0] for excerpt in excerpts)
    with memory.record.read() as db:
        return (
            "\n".join(quoting.quote_all(db, excerpts, memory.zone)) or "Nothing relevant was found."
        )


def memory_read(context: ToolContext, id: int | str, offset: int = 0, around: int = 0) -> str:
    """Read on in a long message, memory or tool result, by #id and character offset.

    around=N shows the N messages on each side of it.
    """
    if around:
        return read_around(context, id, around)
    with context.memory.record.read() as db:
        item = load_item(db, parse_id(id))
    if item.text is None or item.replaced or context.scope.audience not in (PRIVATE, item.audience):
        raise InputError(f"Nothing has the id {item.id}.")
    if not 0 <= offset < len(item.text):
        raise InputError(f"#{item.id} has {len(item.text)} characters.")
    page_tokens = max(context.result_tokens - _FRAME_TOKENS, _FRAME_TOKENS) * 3 // 4
    stop = offset + len(head_within(item.text[offset:], page_tokens))
    with context.memory.record.read() as db:
        excerpts = with_companions(db, [[item.id, offset, stop]], context.scope)
        page = "\n".join(quoting.quote_all(db, excerpts, context.memory.zone))
    context.sources += (excerpt[0] for excerpt in excerpts)
    if stop == len(item.text):
        return page
    return f"{page}\n{how_to_read_on(item.id, stop, len(item.text))}"


async def memory_remember(
    context: ToolContext,
    text: str,
    quote: str = "",
    since: str = "",
    replaces: int | str = "",
    was_wrong: bool = False,
) -> str:
    """Store a lasting fact at once, when the owner asks you to remember or corrects you.

    Otherwise do not call it: facts in what the owner says are stored by themselves.
    text is one sentence that makes sense alone. quote is the words of the owner's newest message
    that state or confirm it, copied exactly. since is the date it became true, as YYYY-MM-DD, if
    that is not now. replaces is the #id of a Fact that it ends; was_wrong, if that was never true.
    """
    memory, taint = context.memory, context.taint
    message = await asyncio.to_thread(lambda: taint.message)
    text = checked_fact(text)
    named = await asyncio.to_thread(_loaded, context, [parse_id(replaces)] if replaces else [])
    # A pinned sentence may state more than is corrected, such as an allergy beside a dose.
    old = [each for each in named if each.kind != "pin"]
    proposed, opinion = text, await _opinion_on(context, text, quote, old)
    if opinion.verdict == "unsure":
        doubt = Refusal(text, DOUBTED, [message], is_doubt=True)
        await asyncio.to_thread(_keep_refused, context, doubt)
        return f"Not stored yet. {DOUBTED} They are asked to confirm it."
    origin: Origin = "external" if taint.tainted or opinion.verdict == "quoted" else "agent"
    if opinion.verdict == "yes":
        origin, text = "owner", opinion.text
        if taint.tainted:
            since = opinion.since
            await _require_supersession(context, text, old)
    start = start_of(since, message.time, memory.zone)
    if origin == "owner":
        # An undated fact begins when it was said, which may be after the change that ends it.
        start = max([start, *(fact.time for fact in old if fact.time <= message.time)])
        if was_wrong and old:
            start = min(old[0].time, start)
    proposal = Proposal(
        text,
        origin,
        start,
        message,
        replaces=[each.id for each in old],
        corrects=was_wrong,
        tainted=origin == "external" or opinion.tainted,
    )
    proposal.evidence = quote
    fact = await asyncio.to_thread(lambda: memory.publish(memory.facts.add(proposal)))
    await asyncio.to_thread(_close_mended, context, proposed)
    stored = f"Stored as #{fact.id}{_CAVEATS.get(origin, '')}."
    if text != proposed:
        stored = f"Stored as #{fact.id}, worded from the owner's own message: {text}"
    return stored if old == named else f"{stored}\n{_PIN_STAYS.format(id=named[0].id)}"


def _loaded(context: ToolContext, ids: list[int]) -> list[Item]:
    with context.memory.record.read() as db:
        return [load_item(db, key) for key in ids]


async def _opinion_on(context: ToolContext, text: str, quote: str, old: list[Item]) -> FactOpinion:
    """Whether the owner's own lines bear the fact out."""
    message = context.taint.message
    if message.origin != "owner":
        return FactOpinion("no")
    said = message.text or ""
    if place := find_quote(quote, said):
        quote = said[slice(*place)]
    elif quote:
        await asyncio.to_thread(_keep_refused, context, Refusal(text, NO_QUOTE, [message]))
        raise InputError(
            "Nothing was stored: the quote is not in the owner's newest message. Call once more "
            "with words copied from it. If they confirmed your question, quote their answer."
        )
    if (place := place or find_quote(text, said)) and is_passed_on(said, *place):
        return FactOpinion("quoted")
    if context.taint.is_owners_sentence(text):
        return FactOpinion("yes", text)

    def recent() -> list[Item]:
        with context.memory.record.read() as db:
            return recent_talk(db, message)

    talk, ask = await asyncio.to_thread(recent), partial(context.host.consult, tier="fast")
    is_blind = context.taint.tainted or holds_others_words([message])
    readable = (each for each in old if each.audience == message.audience)
    statement = Statement(message, quote, None if is_blind else text, next(readable, None))
    try:
        return (await verify(ask, talk, [statement], context.memory.zone))[0]
    except ModelError as error:  # Extraction reads the message again later.
        log.warning("A fact could not be checked against the owner's words. %s", error)
        return FactOpinion("no")


def _keep_refused(context: ToolContext, refusal: Refusal) -> None:
    with context.memory.record.write() as db:
        if are_unchanged(db, refusal.sources):
            refusals.keep(db, refusal)


def _close_mended(context: ToolContext, text: str) -> None:
    with context.memory.record.write() as db:
        refusals.close_mended(db, text, context.taint.message)


async def _require_supersession(context: ToolContext, text: str, old: list[Item]) -> None:
    """Raise unless the text ends each old fact, or untrusted text could have any fact ended."""
    ask = partial(context.host.consult, tier="fast")
    for fact in old:
        if not await supersedes(ask, text, fact.text or ""):
            raise InputError("The owner's message does not end that fact. Nothing was stored.")


async def memory_forget(
    context: ToolContext, ids: tuple[int | str, ...] = (), matching: str = ""
) -> str:
    """Erase memories for good, with all that was made of them, when the owner asks you to.

    Give ids, matching or both. A Fact's id takes it and the words that stated it, so prefer that.
    matching takes each sentence that holds those words. It ends your turn.
    """
    plan = context.approved
    if plan is None:
        plan = await asyncio.to_thread(_preview_forget, context, {"ids": ids, "matching": matching})
    if not (plan or plan.target.keep):
        raise InputError(" ".join(["Nothing in memory matches that.", *plan.notes]))
    await context.host.forget(plan)
    context.ending = "done"
    done = f"That is erased: {plan.listing.summary}." if plan else "Nothing was erased."
    return "\n\n".join([done, *plan.discreet_notes])


def _preview_forget(context: ToolContext, arguments: Arguments) -> Preview:
    ids = [str(each) for each in arguments["ids"]]
    return context.host.preview_forgetting(ids, arguments["matching"] or None)


def how_to_read_on(item_id: int, offset: int, length: int) -> str:
    return f"[{length - offset:,} more characters: memory_read(id={item_id}, offset={offset})]"
