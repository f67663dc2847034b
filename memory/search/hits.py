"""The hits that callers get: made within a token budget, and shown as JSON or HTML."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from html import escape
from typing import Any

from sqlalchemy import Connection, select

from ...models.tokens import count_tokens
from ...record.database import select_in
from ...record.details import Citation, PortraitDetail
from ...record.items import Item, Kind, Origin, derived_from, load_items
from ...record.schema import facts
from ...record.threads import thread_names
from ..quoting import Excerpt, quote
from .candidates import Candidate
from .passages import Excerpter
from .query import Query
from .relevance import EXCERPT_TOKENS

# The best few hits are the likeliest to be read for their details.
_LEADERS, _LEADER_TOKENS = 2, 220
# Of one file. A table's rows all match alike, and would leave no room for anything else.
_PASSAGES, _PASSAGES_FOR_LIST = 6, 30
# The kinds of a hit are fixed, and a slice is one more summary of messages.
_PUBLIC_KINDS: dict[str, Kind] = {"slice": "observation", "commitment": "observation"}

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
        spans = (span[:2] for item_id, *span in self.excerpts if str(item_id) == self.id)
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
            "now": self.details.get("now"),
            "conflicts_with": self.details.get("conflicts_with"),
            "similar": self.details.get("similar"),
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
            about=escape(" · ".join(filter(None, info))),
            text=escape(self.matching_part(_SHOWN_CHARS)),
            arms="".join(_CHIP.format(escape(f"{arm} #{rank}")) for arm, rank in self.arms.items()),
        )


def fit(
    excerpter: Excerpter, ranked: list[Candidate], zone: tzinfo, budget: int, limit: int | None
) -> list[Hit]:
    """The first `limit` candidates or, with no limit, those that fit the budget."""
    db, is_wide = excerpter.db, excerpter.query.need.is_wide
    found = load_items(db, [each.id for each in ranked])
    infos = describe(db, found.values())
    names = thread_names(db, found.values())
    hits: list[Hit] = []
    shown: set[int] = set()
    covered: set[int] = set()
    passages = Counter[str]()
    for candidate, item in _distinct(ranked, found):
        info = infos[item.id]
        if limit is None and not covered.isdisjoint(info.covers):
            continue
        if limit is None and (file := item.kind == "document" and info.details.get("file")):
            passages[file] += 1
            if passages[file] > (_PASSAGES_FOR_LIST if is_wide else _PASSAGES):
                continue
        room = _LEADER_TOKENS if len(hits) < _LEADERS and not is_wide else EXCERPT_TOKENS
        excerpts = [
            (part, [*span, candidate.twins] if part is item and candidate.twins else list(span))
            for part, span in excerpter.passage(item, candidate.span, room)
            # A neighbour that is a hit itself is not cut short here.
            if part.id not in shown
            and (part is item or part.id not in found or span == (0, len(part.text or "")))
        ]
        if limit is None:
            cost = sum(
                count_tokens(quote(part, span, names.get(part.thread_id), zone))
                for part, span in excerpts
            )
            if cost > budget:
                break
            budget -= cost
            covered.update(info.covers)
        spans = [[part.id, *span] for part, span in excerpts]
        shown.update(part.id for part, _ in excerpts)
        if candidate.twins:
            info.details["similar"] = candidate.twins
        kind = _PUBLIC_KINDS.get(item.kind, item.kind)
        hits.append(_hit(item, kind, info, names.get(item.thread_id), zone, candidate, spans))
        if len(hits) == limit:
            break
    return hits


def in_reading_order(query: Query, hits: list[Hit]) -> list[Hit]:
    """The hits as a model is shown them: for a list or a summary, in time order."""
    return sorted(hits, key=lambda hit: (hit.time, int(hit.id))) if query.need.is_wide else hits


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
