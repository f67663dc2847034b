"""Text as Telegram's messages: parts that keep its limits, cut between words."""

from dataclasses import dataclass, field

from aiogram.types import MessageEntity

from ..agent.messaging.channel import Outgoing
from ..agent.messaging.markdown import StyledSpan, StyledText, read_markdown
from ..agent.messaging.splitting import best_cut, utf16_units

MESSAGE_UNITS = 4096
"""Telegram counts UTF-16 units, so an emoji costs two."""
_MESSAGE_ENTITIES = 90
"""Telegram silently drops all after the 100th, and splits those that overlap a link."""


@dataclass(frozen=True)
class Piece(Outgoing):
    entities: list[MessageEntity] = field(default_factory=list)

    def unformatted(self) -> "Piece":
        """The piece without entities, and with the addresses that they hid."""
        return Piece("\n".join([self.text, *(e.url for e in self.entities if e.url)]))


def plain(text: str) -> list[Piece]:
    return _split(StyledText(text))


def formatted(markdown: str) -> list[Piece]:
    return _split(read_markdown(markdown)) or plain(markdown)


def _split(styled: StyledText) -> list[Piece]:
    text, pieces, start = styled.text.rstrip(), [], 0
    while start < len(text):
        spans = [span for span in styled.spans if span.end > start]
        end = _farthest_end(text, spans, start)
        if end < len(text):
            end = start + best_cut(text[start : end + 1])
        if text[start:end].strip():
            pieces.append(_piece(text, spans, start, end))
        start = end
    return pieces


def _farthest_end(text: str, spans: list[StyledSpan], start: int) -> int:
    """Where a part is full. Links count with their addresses, so that it fits unformatted too."""
    end = min(len(text), start + MESSAGE_UNITS)
    if len(spans) > _MESSAGE_ENTITIES:
        end = min(end, spans[_MESSAGE_ENTITIES].start)
    addresses = {max(span.start, start): span.style.url for span in spans if span.style.url}
    room = MESSAGE_UNITS
    for at in range(start, end):
        room -= utf16_units(text[at])
        if at in addresses:
            room -= utf16_units(f"\n{addresses[at]}")
        if room < 0:
            return at
    return end


def _piece(text: str, spans: list[StyledSpan], start: int, end: int) -> Piece:
    part = text[start:end].rstrip()
    end = start + len(part)
    blank = part[: len(part) - len(part.lstrip())]
    # Code keeps the indentation of its first line.
    is_code = any(s.style.kind == "pre" and s.start <= start + len(blank) < s.end for s in spans)
    start += blank.rfind("\n") + 1 if is_code else len(blank)
    entities = []
    for span in spans:
        first, last = max(span.start, start), min(span.end, end)
        if first < last:
            entity = MessageEntity(
                type=span.style.kind,
                offset=utf16_units(text[start:first]),
                length=utf16_units(text[first:last]),
                url=span.style.url,
                language=span.style.language,
            )
            entities.append(entity)
    return Piece(text[start:end], entities=entities)
