"""`memory.past`: searches, lists, outlines and reads around, within what a scope permits."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from itertools import chain, zip_longest
from typing import NamedTuple, get_args

from sqlalchemy import Connection, func, select

from ...config.errors import InputError, ModelError
from ...config.past import (
    AROUND,
    MOST_AROUND,
    MOST_PAGE_HITS,
    MOST_QUERIES,
    PAGE_HITS,
    Filter,
    PastMode,
)
from ...config.wording import counted
from ...models.tokens import count_tokens, head_within
from ...record import threads
from ...record.branches import Branch
from ...record.database import Record
from ...record.details import Citation
from ...record.items import FILE_NAME, Item, Role, derived_from, load_items, parse_id
from ...record.schema import items
from .. import quoting
from ..index.terms import terms_of
from ..index.vectors import best_similarity, pieces_of
from ..search.engine import Search
from ..search.hits import Hit, as_hits
from ..search.query import SpeakerIndex
from ..search.scope import CompiledScope, Scope
from ..search.updating import with_companions, with_updates
from .filters import Condition, holding_words, narrow, read_period, terms_in
from .pages import OutlinePeriod, PastPage

_MOST_COUNTED = 5_000
_SEARCH_TOKENS = 3_000
_EXCERPT_TOKENS = 150
_REPLY_TOKENS = 60
_OUTLINE_HITS = 24
_OUTLINE_TOKENS = 60
_ON_SUBJECT = 0.35
"""How much closer than unrelated texts a message must be, to count without the subject's words."""
_COMPARED_IN_A_PERIOD = 30
_PERIOD_FORMATS = ("%Y-%m-%d", "%Y-%m", "%Y")
_EVERYTHING = Filter()


class _Mention(NamedTuple):
    id: int
    time: datetime
    role: Role | None


@dataclass(frozen=True)
class Past:
    """Reads the past. A turn gets a copy that is bound to its own rights and room."""

    record: Record
    engine: Search
    zone: tzinfo
    wait_for_indexes: Callable[[], None]
    scope: Scope = field(default_factory=Scope)
    tokens: int | None = None
    """If given, long texts are cut and a page ends early, so that it fits a prompt."""
    asked: str | None = None
    """If given, secrets are left out unless this or the queries ask for them, as in recall."""
    speakers: SpeakerIndex = field(default_factory=SpeakerIndex, repr=False)

    def search(
        self,
        queries: str | Sequence[str] = (),
        where: Filter = _EVERYTHING,
        mode: PastMode = "best",
        *,
        offset: int = 0,
        limit: int = PAGE_HITS,
    ) -> PastPage:
        """Find memories in a part of the past.

        `best` ranks by meaning, as recall does. `all` and `latest` list, oldest or newest first,
        what holds every word of any query; with no query, all that the filter permits. `outline`
        counts a subject by day, month or year, and quotes the best of each. Those three read
        messages, unless the filter names another kind.
        """
        given = [queries] if isinstance(queries, str) else queries
        queries = list(dict.fromkeys(each.strip() for each in given if each.strip()))
        if mode not in get_args(PastMode):
            raise InputError(f"mode must be one of {', '.join(get_args(PastMode))}.")
        if len(queries) > MOST_QUERIES:
            raise InputError(f"Give at most {MOST_QUERIES} queries at once.")
        if not (1 <= limit <= MOST_PAGE_HITS and 0 <= offset < 10**9):
            raise InputError(f"limit must be from 1 to {MOST_PAGE_HITS}, and offset 0 or more.")
        self.wait_for_indexes()
        if queries and mode == "best":
            return self._best(queries, where, offset, limit)
        where = replace(where, kind=where.kind or "message")
        if mode == "outline":
            page = self._outline(queries, where)
        else:
            page = self._list(queries, where, offset, limit, newest_first=mode == "latest")
        return self._discreet(page, queries)

    def read(self, what: str, *, offset: int = 0, limit: int = PAGE_HITS) -> PastPage:
        """Read a thread by its name, a day or a month by its date, or around a memory's `#id`."""
        with self.record.read() as db:
            is_thread = threads.find(db, what) is not None
        where = Filter(thread=what)
        if not is_thread and what.startswith("#"):
            return self.around(what)
        if not is_thread:
            with suppress(InputError):  # Then the error names the nearest thread.
                since, until = read_period("day", what, self.zone)
                where = Filter(since=since, until=until)
        return self.search(where=where, offset=offset, limit=limit)

    def around(self, memory_id: str | int, count: int = AROUND) -> PastPage:
        """A message or passage with `count` on either side. For a fact, around its source."""
        if not 1 <= count <= MOST_AROUND:
            raise InputError(f"Read from 1 to {MOST_AROUND} on either side.")
        key = parse_id(memory_id)
        with self.record.read() as db:
            permitted = CompiledScope(db, self._whole_scope())
            if not permitted.keep(db, [key]):
                raise InputError(f"Nothing that can be read around has the id {key}.")
            sources = sorted(derived_from(db, [key]).get(key, []))
            found = load_items(db, permitted.keep(db, [key, *sources]))
            placed = (found[each] for each in (key, *sources) if each in found)
            centre = next((each for each in placed if each.kind in ("message", "document")), None)
            ids = permitted.keep(db, _neighbours(db, centre, count)) if centre else [key]
            share = self.tokens and max(self.tokens // len(ids) - 30, _REPLY_TOKENS)
            middle = ids.index(centre.id) if centre else 0
            nearest_first = sorted(ids, key=lambda each: abs(ids.index(each) - middle))
            hits = self._fitting(db, self._quoted(db, nearest_first, (), share, share))
        hits.sort(key=lambda hit: ids.index(int(hit.id)))
        return self._discreet(PastPage(hits, f"Around #{ids[middle]}, in order.", len(hits)), [])

    def _discreet(self, page: PastPage, queries: list[str]) -> PastPage:
        if self.asked is None or not page.hits:
            return page
        query = self.engine.plan(" ".join(queries) or self.asked, datetime.now(UTC), Scope())
        hits = self.engine.discretion.filter(query, page.hits)
        if hits != page.hits:
            note = "A secret is left out; a query that names it will show it."
            page = replace(page, summary=f"{page.summary} {note}")
        query = replace(query, scope=self.scope)
        updated = with_updates(self.record, self.engine.discretion, query, hits, self.zone)
        own, listed = {hit.id: hit.excerpts for hit in hits}, []
        for hit in updated:  # A replacement that is on the page itself keeps its place in time.
            added = [each for each in hit.excerpts if str(each[0]) not in own]
            listed.append(replace(hit, excerpts=[*added, *own[hit.id]]))
        return replace(page, hits=listed)

    def _best(self, queries: list[str], where: Filter, offset: int, limit: int) -> PastPage:
        found = self._ranked(queries, where, self.scope)
        with self.record.read() as db:
            hits = self._fitting(db, found[offset : offset + limit])
        summary = f"The best of {counted(len(found), 'hit')}; there may be more."
        return _page(hits, summary if found else "Nothing relevant was found.", len(found), offset)

    def _ranked(self, queries: list[str], where: Filter, scope: Scope) -> list[Hit]:
        """Each query's relevant hits, taking turns, so that none crowds out another."""
        with self.record.read() as db:
            scope = narrow(db, scope, where, self.zone, self.speakers)
        now = datetime.now(UTC)
        rankings = [
            self.engine.run(each, now, scope, _SEARCH_TOKENS, None, insist=True) for each in queries
        ]
        found: dict[str, Hit] = {}
        quoted: set[tuple[int, ...]] = set()
        for hit in filter(None, chain.from_iterable(zip_longest(*rankings))):
            if hit.id not in found:
                new = [each for each in hit.excerpts if tuple(each) not in quoted]
                quoted.update(map(tuple, new))
                found[hit.id] = replace(hit, excerpts=new)
        return list(found.values())

    def _list(
        self, queries: list[str], where: Filter, offset: int, limit: int, *, newest_first: bool
    ) -> PastPage:
        order = [items.c.time, items.c.id]
        with self.record.read() as db:
            matching = select(items.c.id).where(*self._conditions(db, queries, where))
            matching = matching.order_by(*(each.desc() if newest_first else each for each in order))
            rest = db.scalars(matching.offset(offset).limit(_MOST_COUNTED + 1)).all()
            total = offset + min(len(rest), _MOST_COUNTED)
            if offset and not rest:
                total = db.execute(
                    select(func.count()).select_from(matching.subquery())
                ).scalar_one()
            cut = (_EXCERPT_TOKENS, _REPLY_TOKENS) if self.tokens else (None, None)
            hits = self._fitting(db, self._quoted(db, rest[:limit], queries, *cut))
        is_exact = len(rest) <= _MOST_COUNTED
        summary = f"{'' if is_exact else 'More than '}{counted(total, where.kind or '')}"
        if hits:
            summary += f", {'newest' if newest_first else 'oldest'} first"
        if hits and len(hits) < total:
            summary += f"; these are {offset + 1:,} to {offset + len(hits):,}"
        return replace(_page(hits, f"{summary}.", total, offset), total_is_exact=is_exact)

    def _outline(self, queries: list[str], where: Filter) -> PastPage:
        if not (queries or where.about):
            raise InputError("An outline needs a subject: give a query, or whom it is about.")
        ranked = self.close_in_meaning(queries, self._ranked(queries, where, self._whole_scope()))
        mentions = select(*items.c[_Mention._fields])
        with self.record.read() as db:
            rows = db.execute(mentions.where(*self._conditions(db, queries, where))).all()
            close = mentions.where(*self._conditions(db, [], where), items.c.id.in_(ranked))
            found = sorted({*map(_Mention._make, (*rows, *db.execute(close)))}, key=_in_time)
        periods = _by_period(found, self.zone)
        most = min(_OUTLINE_HITS, (self.tokens or 10**6) // (_OUTLINE_TOKENS + 30))
        subject = " ".join(queries) or where.about or ""
        best = [self._best_first(each, ranked, subject) for each in periods.values()]
        in_turn = [key for key in chain.from_iterable(zip_longest(*best)) if key]
        cut = _OUTLINE_TOKENS if self.tokens else _EXCERPT_TOKENS
        with self.record.read() as db:
            hits = self._fitting(db, self._quoted(db, in_turn[:most], queries, cut, cut))
        hits.sort(key=lambda hit: (hit.time, int(hit.id)))
        shown = {int(hit.id) for hit in hits}
        outline = [
            OutlinePeriod(name, len(each), [str(one.id) for one in each if one.id in shown])
            for name, each in periods.items()
        ]
        summary = f"{counted(len(found), where.kind or '')} on that subject"
        if len(hits) < len(found):
            summary += f", of which {len(hits)} are shown"
        return PastPage(hits, f"{summary}.", len(found), periods=outline)

    def close_in_meaning(self, queries: list[str], hits: list[Hit]) -> list[int]:
        """The ids of those on the subject themselves. Recall brings their neighbours too."""
        embedder, ids, close = self.engine.embedder, [int(hit.id) for hit in hits], set[int]()
        with suppress(ModelError):  # The words alone will do.
            for vector in map(embedder.embed_query, queries):
                least = embedder.floor + _ON_SUBJECT * (1 - embedder.floor)
                with self.record.read() as db:
                    found = best_similarity(db, embedder.space, ids, vector)
                close.update(key for key, similarity in found.items() if similarity >= least)
        return [key for key in ids if key in close]

    def _best_first(self, mentions: list[_Mention], ranked: list[int], subject: str) -> list[int]:
        """What people said comes before the replies; then what recall chose, then the closest."""
        replies = {each.id for each in mentions if each.role == "assistant"}
        ids = [each.id for each in mentions if each.id not in replies] or sorted(replies)
        sample = ids[:: len(ids) // _COMPARED_IN_A_PERIOD + 1]
        closest = []
        with suppress(ModelError):  # Time order will do.
            vector = self.engine.embedder.embed_query(subject)
            closest = self.engine.indexer.semantic.cache.closest_first(sample, vector)
        return list(dict.fromkeys([*filter(set(ids).__contains__, ranked), *closest, *sample]))

    def _whole_scope(self) -> Scope:
        """A list is complete, so it holds what is in the prompt too."""
        return replace(self.scope, head=None, window_after=0, log=[])

    def _conditions(self, db: Connection, queries: list[str], where: Filter) -> list[Condition]:
        conditions = narrow(db, self._whole_scope(), where, self.zone, self.speakers).conditions(db)
        if self.scope.head is not None:  # The question is not one of its own answers.
            conditions.append(items.c.id != self.scope.head)
        return [*conditions, holding_words(db, queries)] if queries else conditions

    def _quoted(
        self,
        db: Connection,
        ids: Sequence[int],
        queries: Sequence[str],
        tokens: int | None,
        reply_tokens: int | None,
    ) -> list[Hit]:
        """The items as hits, each with the part of it that holds most of the queries' words."""
        terms = {term for each in queries for term in terms_in(each)}
        hits = []
        for hit in as_hits(db, ids, self.zone):
            is_reply = (hit.kind, hit.origin) == ("message", "agent")
            span = _span(hit.text, terms, reply_tokens if is_reply else tokens)
            hits.append(replace(hit, excerpts=[[int(hit.id), *span]]))
        return hits

    def _fitting(self, db: Connection, hits: list[Hit]) -> list[Hit]:
        """The first hits that fit the tokens, and at least one, so that paging moves on."""
        if (left := self.tokens) is None:
            return hits
        for count, hit in enumerate(hits):
            together = with_companions(db, hit.excerpts, self.scope)
            left -= sum(map(count_tokens, quoting.quote_all(db, together, self.zone)))
            if count and left < 0:
                return hits[:count]
        return hits


def _page(hits: list[Hit], summary: str, total: int, offset: int) -> PastPage:
    stop = offset + len(hits)
    return PastPage(hits, summary, total, next_offset=stop if hits and stop < total else None)


def _span(text: str, terms: Collection[str], tokens: int | None) -> tuple[int, int]:
    if count_tokens(text) <= (tokens or _EXCERPT_TOKENS * 3):
        return 0, len(text)
    start = 0
    if terms:
        held = {at: len({*terms_of(text[at:stop])} & {*terms}) for at, stop in pieces_of(text)}
        start = max(held, key=held.__getitem__)
    shown = head_within(text[start:], tokens) if tokens else text[start:]
    if start + len(shown) < len(text) and (space := shown.rfind(" ", len(shown) // 2)) > 0:
        return start, start + space
    return start, start + len(shown)


def _in_time(mention: _Mention) -> tuple[datetime, int]:
    return mention.time, mention.id


def _by_period(mentions: list[_Mention], zone: tzinfo) -> dict[str, list[_Mention]]:
    """By day, month or year: the shortest of which there are few enough to quote from each."""
    days = [each.time.astimezone(zone).date() for each in mentions]
    names = {}
    for pattern in _PERIOD_FORMATS:
        names = {day: format(day, pattern) for day in set(days)}
        if len(set(names.values())) <= _OUTLINE_HITS:
            break
    periods = defaultdict(list)
    for day, mention in zip(days, mentions, strict=True):
        periods[names[day]].append(mention)
    return periods


def _neighbours(db: Connection, item: Item, count: int) -> list[int]:
    """The ids of a message or passage and of those on either side of it, in order."""
    if item.kind == "document":
        near = items.c.id.between(item.id - count, item.id + count)
        same_file = (items.c.kind == "document") & (Citation.of(item.detail).file == FILE_NAME)
        found = select(items.c.id).where(near, same_file | (items.c.id == item.id))
        return list(db.scalars(found.order_by(items.c.id)))
    branch = Branch.ending_at(db, threads.by_id(db, item.thread_id).head_id)
    around = branch.messages(db, item.position - count - 1, item.position + count)
    return [each.id for each in around]
