"""Results as plain text, for commands and for the chat's slash commands alike."""

import textwrap
from collections.abc import Iterable, Sequence
from datetime import tzinfo

from ..agent import Hit
from ..agent.threads import Message
from ..config.wording import counted, dollars
from ..memory.explaining import Explanation
from ..memory.facts.estimating import Estimate
from ..memory.facts.facts import Revision
from ..memory.personalities import Personality
from ..record.threads import Thread
from ..record.traces import TurnTrace
from .output import table

_SHOWN_CHARS = 2_000


def hits(found: Sequence[Hit], *, explain: bool = False) -> str:
    return "\n\n".join(_hit(hit, explain) for hit in found) or "Nothing relevant is remembered."


def _hit(hit: Hit, explain: bool) -> str:
    whole = [int(hit.id), 0, min(len(hit.text), _SHOWN_CHARS)]
    _, start, stop = next((each for each in hit.excerpts if each[0] == whole[0]), whole)
    text = "…" * (start > 0) + hit.text[start:stop] + "…" * (stop < len(hit.text))
    details = hit.details
    notes = [
        hit.thread,
        hit.external_id,
        details.get("link") or details.get("file"),
        "path" in details and f"{details['shelf']}/{details['path']}",
        "page" in details and f"page {details['page']}",
        details.get("shared") and "shared with the web reader",
    ]
    if ended := details.get("valid_to"):
        notes.append(
            "corrected"
            if ended == hit.time
            else f"until {ended.astimezone(hit.time.tzinfo):%Y-%m-%d}"
        )
    who = (
        hit.speaker
        if hit.kind == "message"
        else hit.kind + f" ({hit.origin})" * (hit.origin != "owner")
    )
    place = ", ".join(filter(None, notes))
    lines = [f"#{hit.id}  {hit.time:%Y-%m-%d %H:%M}  {who}  {place}".rstrip(), _indent(text)]
    if explain:
        ranks = ", ".join(f"{arm} #{rank}" for arm, rank in hit.arms.items())
        signals = ", ".join(f"{name} {value:.2f}" for name, value in hit.signals.items() if value)
        lines.append(
            f"    score {hit.score:.2f} · found by {ranks or 'its neighbours'} · {signals}"
        )
    return "\n".join(lines)


def explanation(why: Explanation) -> str:
    parts = [_hit(why.memory, False) + "\n  It is withdrawn from recall." * why.withdrawn]
    if why.memory.kind == "fact" and not why.sources:
        parts.append("You stated it yourself.")
    lists = {"Sources": why.sources, "Recalled into it": why.recalled, "Made from it": why.derived}
    parts += (f"{title}:\n{_indent(hits(found))}" for title, found in lists.items() if found)
    if why.revisions:
        parts.append(revisions(why.revisions, why.memory.time.tzinfo))
    return "\n\n".join(parts)


def revisions(found: Sequence[Revision], zone: tzinfo | None) -> str:
    changes = {
        "add": "added #{fact}",
        "confirm": "#{other} confirmed #{fact}",
        "close": "#{other} ended #{fact}",
        "correct": "#{other} corrected #{fact}",
        "merge": "merged #{fact} into #{other}",
        "retire": "retired #{fact}",
        "promote": "put line #{fact} in the profile",
        "drop": "took line #{fact} out of the profile",
    }
    rows = (
        (
            each.id,
            each.run,
            each.time.astimezone(zone),
            each.by,
            changes[each.action].format(**vars(each)) + " (undone)" * each.undone,
        )
        for each in found
    )
    return table(("revision", "run", "time", "by", "change"), rows)


def estimate(cost: Estimate) -> str:
    text = f"Mining {counted(cost.texts, 'imported text')} for facts would take {cost}."
    if cost.declined:
        text += f" That includes {cost.declined:,} that you chose to keep from the model."
    return text


def messages(found: Sequence[Message], width: int | None = None) -> str:
    return "\n".join(
        f"#{each.id}  {each.time:%Y-%m-%d %H:%M}  {each.speaker}\n"
        + _indent(each.text[:width] + "…" * (len(each.text) > (width or len(each.text))))
        for each in found
    )


def threads(found: Iterable[Thread], zone: tzinfo) -> str:
    rows = (
        (
            each.name,
            each.messages,
            each.last_time and each.last_time.astimezone(zone),
            each.forked_from,
        )
        for each in found
    )
    return table(("thread", "messages", "last", "forked from"), rows)


def personalities(found: Iterable[Personality]) -> str:
    return table(("personality", "description"), ((each.name, each.description) for each in found))


def trace(turn: TurnTrace) -> str:
    parts = [f"Recall went without the {arm} arm, which failed." for arm in turn.failed_arms]
    for number, request in enumerate(turn.requests, 1):
        usage = request.usage
        reported = (
            f"{usage.model} counted {usage.input_tokens:,} in, "
            f"{usage.cached_tokens:,} of them cached, and {usage.output_tokens:,} out."
            if usage.reported
            else f"{usage.model} reported no usage."
        )
        if usage.cost is not None:
            reported += f" It cost {'' if usage.reported else 'about '}{dollars(usage.cost)}."
        sections = table(
            ("section", "tokens"), [*request.sections.items(), ("all", request.tokens)]
        )
        parts.append(
            f"Message #{turn.message_id}, request {number}\n"
            f"{sections}\n"
            f"{request.reused_share:.0%} of it starts as the last request did. {reported}"
        )
    return "\n\n".join(parts)


def _indent(text: str) -> str:
    return textwrap.indent(text, "  ")
