"""Results as plain text, for commands and for the chat's slash commands alike."""

import textwrap
from collections.abc import Iterable, Sequence
from datetime import tzinfo

from ..agent import Hit
from ..agent.threads import Message
from ..memory.personalities import Personality
from ..memory.threads import Thread
from ..memory.traces import TurnTrace
from .output import table


def hits(found: Sequence[Hit], *, explain: bool = False) -> str:
    return "\n\n".join(_hit(hit, explain) for hit in found) or "Nothing relevant is remembered."


def _hit(hit: Hit, explain: bool) -> str:
    whole = [int(hit.id), 0, len(hit.text)]
    _, start, stop = next((each for each in hit.excerpts if each[0] == whole[0]), whole)
    text = "…" * (start > 0) + hit.text[start:stop] + "…" * (stop < len(hit.text))
    place = " ".join(filter(None, [hit.thread, hit.external_id]))
    lines = [
        f"#{hit.id}  {hit.time:%Y-%m-%d %H:%M}  {hit.speaker or hit.kind}  ({place})",
        _indent(text),
    ]
    if explain:
        ranks = ", ".join(f"{arm} #{rank}" for arm, rank in hit.arms.items())
        signals = ", ".join(f"{name} {value:.2f}" for name, value in hit.signals.items() if value)
        lines.append(
            f"    score {hit.score:.2f} · found by {ranks or 'its neighbours'} · {signals}"
        )
    return "\n".join(lines)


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
    parts = []
    for number, request in enumerate(turn.requests, 1):
        usage = request.usage
        counted = (
            f"{usage.model} counted {usage.input_tokens:,} in, "
            f"{usage.cached_tokens:,} of them cached, and {usage.output_tokens:,} out."
            if usage.reported
            else f"{usage.model} reported no usage."
        )
        sections = table(
            ("section", "tokens"), [*request.sections.items(), ("all", request.tokens)]
        )
        parts.append(
            f"Message #{turn.message_id}, request {number}\n"
            f"{sections}\n"
            f"{request.reused_share:.0%} of it starts as the last request did. {counted}"
        )
    return "\n\n".join(parts)


def _indent(text: str) -> str:
    return textwrap.indent(text, "  ")
