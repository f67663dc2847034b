"""Works out which pins stand. It is done on reading, so no change to a fact leaves a stale one."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import Literal

from sqlalchemy import Connection, Row, select

from ...memory.batches.tables import set_aside, unmined
from ...memory.confidences import confided_spans
from ...memory.erasure.statements import StatedFact
from ...memory.erasure.words import Span, overlaps, words_of
from ...memory.facts.facts import holds_now
from ...memory.quoting import as_one_line
from ...memory.secrets import holds_secret
from ...models.tokens import count_tokens
from ...record.database import select_in
from ...record.items import Item, load_items
from ...record.schema import facts, items, sources
from .tables import BY_HAND, BY_MODEL, TOPICS, Topic, pins

_LIKELY, _SURE = 0.6, 0.8
_MOST_OF_A_TOPIC = 150
"""Far more than fit, and few enough that a turn costs the same after years."""
_HEAD = (
    "Always keep these in mind. Each has the date on which the owner said it; a later one "
    'overrides an earlier one. In those in quotation marks, "I" is the owner.'
)
_HEADINGS: dict[Topic, str] = {
    "health": "Health and safety: never advise against these",
    "instruction": "Standing instructions: follow each where it applies",
    "identity": "The owner and their family",
}

_LIVE = select(pins).join(items).where(items.c.text.is_not(None), ~items.c.replaced)
_STATED = select(sources).join(facts, facts.c.item_id == sources.c.item_id).where(sources.c.derived)
_PRIVATE: dict[int, bool] = {}
"""Each turn asks again of every pin. By a hash, so that no erased text is kept here."""


@dataclass(frozen=True)
class Pin:
    """Something that stands in every private prompt."""

    id: str
    topic: Topic
    text: str
    time: datetime
    by: Literal["classifier", "model", "hand"]
    """The classifier pins the owner's own sentence. The others pin a fact."""
    weight: float
    in_prompt: bool = True
    """False past the ceiling, where it is recalled by subject like anything else."""

    @property
    def line(self) -> str:
        text = f'"{self.text}"' if self.by == "classifier" else self.text
        return f"- [#{self.id}, {self.time:%Y-%m-%d}] {as_one_line(text)}"


@dataclass(frozen=True)
class _Statement:
    """A fact that was drawn from the words of a pinned sentence."""

    fact: Item
    holds: bool
    is_restated: bool


def standing(db: Connection, zone: tzinfo, ceiling: int) -> list[Pin]:
    """The pins by topic, oldest first."""
    rows = {row.item_id: row for row in _candidates(db)}
    if not rows:
        return []
    found = load_items(db, rows)
    removed = {key for key, row in rows.items() if row.removed}
    unwanted = {_wording(found[key].text) for key in removed}
    model_marks = any(row.weight == BY_MODEL for row in rows.values())
    shown = {key: _pin(found[key], row, zone) for key, row in rows.items() if key not in removed}
    for key, (is_read, stated) in _sentences(db, [e for e in found.values() if e.kind == "pin"]):
        row, own = rows[key], [rows[e.fact.id] for e in stated if e.fact.id in rows]
        if row.removed:
            for each in own:
                if each.weight == BY_MODEL:
                    shown.pop(each.item_id, None)
        elif any(not each.holds or each.fact.id in removed for each in stated):
            # One clause has changed, and the sentence's other facts go on in its place.
            del shown[key]
            for each in stated:
                if each.holds and each.fact.is_trusted and each.fact.id not in rows:
                    shown[each.fact.id] = replace(_pin(each.fact, row, zone), by="model")
        elif own:
            if row.topic != "health" or any(each.topic == "health" for each in own):
                del shown[key]
        elif row.provisional and is_read and model_marks:
            # The model read it and marked nothing. Of a restated fact, the mark is not stored.
            is_restated = any(each.is_restated for each in stated)
            if not is_restated and not (row.topic == "health" and row.weight >= _SURE):
                del shown[key]
    wanted = [
        pin
        for pin in shown.values()
        if pin.by == "hand" or _wording(pin.text) not in unwanted
        if not _is_private(pin)
    ]
    wanted.sort(key=lambda pin: (TOPICS.index(pin.topic), pin.time, int(pin.id)))
    return _within(_without_repeats(wanted), ceiling)


def written(shown: Collection[Pin]) -> str:
    """The section of the prompt."""
    lines = []
    for topic, heading in _HEADINGS.items():
        if under := [pin.line for pin in shown if pin.topic == topic and pin.in_prompt]:
            lines += [f"## {heading}", *under]
    return "\n".join([_HEAD, *lines]) if lines else ""


def _is_private(pin: Pin) -> bool:
    """Whether it gives away a code or, unless the owner pinned it, a confidence."""
    key = hash((pin.text, by_hand := pin.by == "hand"))
    if (verdict := _PRIVATE.get(key)) is None:
        verdict = _PRIVATE[key] = holds_secret(pin.text) or (
            not by_hand and bool(confided_spans(pin.text))
        )
    return verdict


def _candidates(db: Connection) -> Iterator[Row]:
    yield from db.execute(_LIVE.where(pins.c.removed))
    ended = select(facts.c.item_id).where(facts.c.item_id == pins.c.item_id, ~holds_now())
    best = _LIVE.where(~pins.c.removed, ~ended.exists()).order_by(
        pins.c.weight.desc(), items.c.id.desc()
    )
    for topic in TOPICS:
        yield from db.execute(best.where(pins.c.topic == topic).limit(_MOST_OF_A_TOPIC))


def _pin(item: Item, row: Row, zone: tzinfo) -> Pin:
    by = "classifier" if item.kind == "pin" else "hand" if row.weight == BY_HAND else "model"
    return Pin(str(item.id), row.topic, item.text or "", item.time.astimezone(zone), by, row.weight)


def _sentences(
    db: Connection, pinned: list[Item]
) -> Iterator[tuple[int, tuple[bool, list[_Statement]]]]:
    """For each pinned sentence, whether extraction has read it, and the facts that it states."""
    placed = select(sources).where(sources.c.derived)
    links = select_in(db, placed, sources.c.item_id, [each.id for each in pinned])
    message_ids = {link.source_id for link in links}
    unread = {
        row.item_id
        for table in (unmined, set_aside)
        for row in select_in(db, select(table.c.item_id), table.c.item_id, message_ids)
    }
    drawn: dict[int, list[Row]] = {}
    with_state = _STATED.add_columns(holds_now().label("holds"))
    for row in select_in(db, with_state, sources.c.source_id, message_ids):
        drawn.setdefault(row.source_id, []).append(row)
    found = load_items(db, {*drawn, *(row.item_id for rows in drawn.values() for row in rows)})
    for link in links:
        stated = [
            _Statement(found[row.item_id], row.holds, row.item_id < row.source_id)
            for row in drawn.get(link.source_id, ())
            if overlaps((link.start, link.stop), _place(row, found))
        ]
        yield link.item_id, (link.source_id not in unread, stated)


def _place(link: Row, found: dict[int, Item]) -> list[Span]:
    """Where a message states a fact. An older home did not note it."""
    if link.start is not None:
        return [(link.start, link.stop)]
    text = found[link.source_id].text or ""
    return StatedFact(found[link.item_id].text or "").place_in(text, words_of(text))


def _wording(text: str | None) -> str:
    return " ".join((text or "").casefold().split()).rstrip(".!。")


def _without_repeats(ordered: list[Pin]) -> list[Pin]:
    """Each wording once. It moves on only past something that it may be taking back."""
    kept: dict[str, Pin] = {}
    for pin in ordered:
        wording = _wording(pin.text)
        if wording in kept and kept[wording].by == "hand":
            continue
        if wording != next(reversed(kept), None) or pin.by == "hand":
            kept.pop(wording, None)
            kept[wording] = pin
    return list(kept.values())


def _within(ordered: list[Pin], ceiling: int) -> list[Pin]:
    """The same pins, with those marked that the ceiling has no room for."""

    def claim(pin: Pin) -> tuple[bool, int, bool, float]:
        # An old allergy matters as much as a new one. Of the rest, the newest is what holds.
        strength = pin.weight if pin.topic == "health" else pin.time.timestamp()
        return pin.weight < _LIKELY, TOPICS.index(pin.topic), pin.by != "hand", -strength

    room = ceiling - count_tokens("\n## ".join([_HEAD, *_HEADINGS.values()])) - 1
    fitting = set()
    for pin in sorted(ordered, key=claim):
        if (size := count_tokens(f"{pin.line}\n")) <= room:
            fitting.add(pin.id)
            room -= size
    return [replace(pin, in_prompt=pin.id in fitting) for pin in ordered]
