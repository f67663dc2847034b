"""Takes some words out of an item. The rest keeps its id, its facts and its place in search."""

import re
from collections.abc import Sequence
from itertools import pairwise

from sqlalchemy import Connection, select

from ...record.details import DocumentDetail
from ...record.items import BLANK, Item
from ...record.schema import sources, traces
from ...record.storing import rewrite
from ..batches.tables import unmined
from ..entities import links
from .words import Matcher, Span, terms_and_numbers


def can_blank(item: Item) -> bool:
    """Whether it can lose words: not a text that only describes an image or a value."""
    if item.kind == "document":
        detail = DocumentDetail.of(item.detail)
        return detail.kept is None and detail.value is None
    return item.kind in ("message", "fact")


def pieces(text: str, spans: Sequence[Span]) -> list[str]:
    """The text cut at the spans. The first piece stays, the second goes, and so on."""
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return [text[start:stop] for start, stop in pairwise(edges)]


def blanked(text: str, spans: Sequence[Span]) -> str:
    return BLANK.join(pieces(text, spans)[::2])


def around_markers(text: str, spans: Sequence[Span]) -> list[Span]:
    """The spans, widened so that none cuts through the marker of an earlier erasure."""
    markers = [found.span() for found in re.finditer(re.escape(BLANK), text)]
    widened: list[Span] = []
    for start, stop in spans:
        start = next((left for left, right in markers if left < start < right), start)
        stop = next((right for left, right in markers if left < stop < right), stop)
        if widened and start < widened[-1][1]:
            start = widened.pop()[0]
        widened.append((start, stop))
    return widened


def remainder(text: str, spans: Sequence[Span]) -> str:
    return blanked(text, spans).replace(BLANK, " | ")


def blank(db: Connection, item: Item, spans: Sequence[Span]) -> None:
    text = item.text or ""
    rewrite(db, item, blanked(text, spans))
    gone, left = (
        set(terms_and_numbers(" | ".join(pieces(text, spans)[1::2]))),
        remainder(text, spans),
    )

    def is_gone(name: str) -> bool:
        is_touched = not gone.isdisjoint(terms_and_numbers(name))
        return is_touched and not Matcher([name]).is_in(f"{item.speaker} | {left}")

    links.withdraw_names(db, item.id, is_gone)
    db.execute(traces.delete().where(traces.c.message_id == item.id))
    # Where it states each fact, and how far it has been mined, are counted in characters.
    for table, own in ((sources, sources.c.source_id), (unmined, unmined.c.item_id)):
        placed = select(table.c.item_id, table.c.start, table.c.stop).where(own == item.id)
        for key, start, stop in db.execute(placed).all():
            moved = {"start": start and _moved(start, spans), "stop": stop and _moved(stop, spans)}
            db.execute(table.update().where(own == item.id, table.c.item_id == key).values(moved))


def _moved(place: int, spans: Sequence[Span]) -> int:
    """Where a place in the text is once the spans are blanked."""
    before = [(start, min(stop, place)) for start, stop in spans if start < place]
    return place + sum(len(BLANK) - (stop - start) for start, stop in before)
