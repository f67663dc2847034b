"""The hits that callers get: made within a token budget, and shown as JSON or HTML."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, tzinfo
from html import escape
from typing import Any

from sqlalchemy import Connection, bindparam, select

from ...models.tokens import count_tokens, head_within
from ...record.database import select_in
from ...record.details import Citation, PortraitDetail
from ...record.items import SELECT_ITEMS, Item, Kind, Origin, derived_from, load_items
from ...record.schema import facts, items
from ...record.threads import thread_names
from ..quoting import Excerpt, quote
from .candidates import Candidate
from .cues import QUESTION_MARKS
from .query import Query

_WHOLE_TOKENS = 250
_NEIGHBOUR_TOKENS = 60
_SHORT_TOKENS = 10
_SAME_EXCHANGE = timedelta(hours=12)
# The kinds of a hit are fixed, and a slice is one more summary of messages.
_PUBLIC_KINDS: dict[Kind, Kind] = {"slice": "observation"}

_SHOWN_CHARS = 600
# Without the classes, Jupyter would typeset what stands between two dollar signs.
_CARD = (
    '<div class="tex2jax_ignore mathjax_ignore" '
    'style="border-left:3px solid #6b7fd7;margin:.5em 0;padding:.1em .8em">'
    '<div style="font-size:85%;opacity:.7">{about}</div>'
    '<div style="white-space:pre-wrap">{text}</div>{arms}</div>'
)
_CHIP = (
    '<span style="font-size:80%;background:#8882;border-radius:1em;padding:.1em .6em;'
    'margin-right:.3em">{}</span>'
)

_NEXT = SELECT_ITEMS.where(
    items.c.thread_id == bindparam("thread"),
    items.c.position == bindparam("position"),
    ~items.c.replaced,
)


@dataclass(frozen=True, kw_only=True)
class _Shown(Citation, PortraitDetail):
    """What `Hit.details` shows of an item's detail, whatever its kind."""

    title: str | None = None
    shelf: str | None = None
    path: str | None = None


@dataclass
class ItemInfo:
    """What a hit shows of an item besides its text."""

    sources: list[int]
    covers: list[int]
    """Two hits that share one of these say the same thing, and only the first gets the budget."""
    details: dict[str, Any]


def describe(db: Connection, found: Collection[Item]) -> dict[int, ItemInfo]:
    sources = derived_from(db, [item.id for item in found if item.kind != "message"])
    fact_ids = [item.id for item in found if item.kind == "fact"]
    validity = {row.item_id: row for row in select_in(db, select(facts), facts.c.item_id, fact_ids)}
    facts_of: dict[int, list[int]] = {}
    for fact_id in fact_ids:
        for source_id in sources.get(fact_id, ()):
            facts_of.setdefault(source_id, []).append(fact_id)
    infos = {}
    for item in found:
        details = replace(_Shown.of(item.detail), until=None).known() if item.detail else {}
        if row := validity.get(item.id):
            successor = row.closed_by and str(row.closed_by)
            details |= {
                "valid_from": item.time,
                "valid_to": row.valid_to,
                "known": row.known,
                "replaced_by": successor,
                "shared": bool(row.shareable),
            }
        # A fact overlaps with its source, but not with that source's other facts.
        twins = facts_of.get(item.id, [])
        own = [item.id] if item.kind in ("message", "document") else []
        infos[item.id] = ItemInfo(sources.get(item.id, own), [item.id, *twins], details)
    return infos


@dataclass(frozen=True)
class Hit:
    """A memory as recall gives it: a message, a fact, a passage or any other item."""

    id: str
    kind: Kind
    text: str
    time: datetime
    speaker: str | None
    thread: str | None
    external_id: str | None
    score: float
    sources: list[str]
    """Ids of the messages or observations it was made from; for a message, its own id."""
    arms: dict[str, int]
    """Its rank, from 1, in each arm that found it."""
    details: dict[str, Any]
    """What only its kind has, such as a fact's validity or a document's page."""
    origin: Origin
    signals: dict[str, float]
    """What each signal adds to the score."""
    excerpts: list[Excerpt] = field(repr=False)
    """What the model is shown: the matching part, with a neighbour where it needs one."""

    def matching_part(self, most_chars: int) -> str:
        """Of a long text, the stretch that the search matched."""
        spans = (span for item_id, *span in self.excerpts if str(item_id) == self.id)
        start, stop = next(spans, (0, len(self.text)))
        stop = min(stop, start + most_chars)
        before, after = "…" if start else "", "…" if stop < len(self.text) else ""
        return before + self.text[start:stop] + after

    def metadata(self) -> dict[str, Any]:
        """All but its text, fit for JSON. What does not apply is left out."""
        ended = self.details.get("valid_to")
        fields = {
            "id": self.id,
            "kind": self.kind,
            "time": self.time.isoformat(timespec="seconds"),
            "speaker": self.speaker,
            "origin": self.origin,
            "thread": self.thread,
            "file": self.details.get("file"),
            "page": self.details.get("page"),
            "shelf": self.details.get("shelf"),
            "true_until": ended and ended.isoformat(timespec="seconds"),
            "outdated": self.details.get("past"),
            "score": self.score or None,
        }
        return {name: value for name, value in fields.items() if value is not None}

    def _repr_html_(self) -> str:
        who = self.speaker if self.kind == "message" else f"{self.kind} ({self.origin})"
        ended = self.details.get("valid_to")
        info = [f"#{self.id}", f"{self.time:%Y-%m-%d %H:%M}", who, self.thread]
        info.append(self.details.get("file"))
        info += [ended and f"until {ended:%Y-%m-%d}", self.score and f"score {self.score:.1f}"]
        return _CARD.format(
            info=escape(" · ".join(filter(None, info))),
            text=escape(self.matching_part(_SHOWN_CHARS)),
            arms="".join(_CHIP.format(escape(f"{arm} #{rank}")) for arm, rank in self.arms.items()),
        )


def fit(
    db: Connection,
    query: Query,
    ranked: list[Candidate],
    zone: tzinfo,
    budget: int,
    limit: int | None,
) -> list[Hit]:
    """The first `limit` candidates or, with no limit, those that fit the budget."""
    found = load_items(db, [each.id for each in ranked])
    parents = load_items(db, [item.parent_id for item in found.values() if item.parent_id])
    infos = describe(db, found.values())
    names = thread_names(db, found.values())
    hits: list[Hit] = []
    shown: set[int] = set()
    covered: set[int] = set()
    for candidate, item in _distinct(ranked, found):
        passage = _passage(db, query, item, parents.get(item.parent_id or 0), candidate)
        excerpts = [each for each in passage if each[0].id not in shown]
        info = infos[item.id]
        if limit is None:
            if not covered.isdisjoint(info.covers):
                continue
            covered.update(info.covers)
            cost = sum(
                count_tokens(quote(part, span, names.get(part.thread_id), zone))
                for part, span in excerpts
            )
            if cost > budget:
                break
            budget -= cost
        shown.update(part.id for part, _ in excerpts)
        spans = [[part.id, *span] for part, span in excerpts]
        kind = _PUBLIC_KINDS.get(item.kind, item.kind)
        hits.append(_hit(item, kind, info, names.get(item.thread_id), zone, candidate, spans))
        if len(hits) == limit:
            break
    return hits


def as_hits(db: Connection, ids: Sequence[int], zone: tzinfo) -> list[Hit]:
    """Items in the shape that recall gives them, though no search found them."""
    found = load_items(db, ids)
    names, infos = thread_names(db, found.values()), describe(db, found.values())
    hits = []
    for key in ids:
        if (item := found[key]).text is not None:
            thread, unranked = names.get(item.thread_id), Candidate(key, {}, {}, [])
            hits.append(_hit(item, item.kind, infos[key], thread, zone, unranked, []))
    return hits


def _hit(
    item: Item,
    kind: Kind,
    info: ItemInfo,
    thread: str | None,
    zone: tzinfo,
    candidate: Candidate,
    excerpts: list[Excerpt],
) -> Hit:
    return Hit(
        id=str(item.id),
        kind=kind,
        text=item.text or "",
        time=item.time.astimezone(zone),
        speaker=item.speaker,
        thread=thread,
        external_id=item.external_id,
        score=round(float(candidate.score), 4),
        sources=[str(source) for source in info.sources],
        details=info.details,
        arms=candidate.arms,
        origin=item.origin,
        signals={name: round(value, 4) for name, value in candidate.signals.items()},
        excerpts=excerpts,
    )


def _distinct(ranked: list[Candidate], found: dict[int, Item]) -> Iterator[tuple[Candidate, Item]]:
    """The candidates without duplicates, which one history imported under two names would give."""
    seen = set()
    for candidate in ranked:
        item = found[candidate.id]
        content = (item.time, item.speaker, item.external_id, item.text)
        if item.text is not None and content not in seen:
            seen.add(content)
            yield candidate, item


def _passage(
    db: Connection, query: Query, item: Item, before: Item | None, candidate: Candidate
) -> list[tuple[Item, list[int]]]:
    text = item.text or ""
    start, stop = (0, len(text)) if item.tokens <= _WHOLE_TOKENS else candidate.span
    if item.tokens > _WHOLE_TOKENS:  # The pieces on either side often finish the thought.
        margin = (stop - start) // 2
        start, stop = max(0, start - margin), min(len(text), stop + margin)
    passage = [(item, [start, stop])]
    if item.kind != "message":
        return passage
    if before and (tail := head_within((before.text or "")[::-1], _NEIGHBOUR_TOKENS)):
        answers = start == 0 and any(mark in tail for mark in QUESTION_MARKS)
        if (answers or item.tokens <= _SHORT_TOKENS) and _adjoins(db, query, item, before):
            length = len(before.text or "")
            passage.insert(0, (before, [length - len(tail), length]))
    if text.rstrip().endswith(QUESTION_MARKS):
        row = db.execute(_NEXT, {"thread": item.thread_id, "position": item.position + 1}).first()
        if row and _adjoins(db, query, item, after := Item(*row)):
            passage.append((after, [0, len(head_within(after.text or "", _NEIGHBOUR_TOKENS))]))
    return passage


def _adjoins(db: Connection, query: Query, item: Item, neighbour: Item) -> bool:
    close = abs(item.time - neighbour.time) <= _SAME_EXCHANGE
    return close and bool(query.compiled_scope.keep(db, [neighbour.id]))
