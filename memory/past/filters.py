"""Turns a `Filter`, as people and models write it, into the SQL that selects those items."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta, tzinfo
from typing import get_args

from dateutil.relativedelta import relativedelta
from sqlalchemy import ColumnElement, Connection, Select, false, or_, select

from ...config.errors import InputError
from ...config.limits import NAME_CHARS, QUERY_CHARS, storable
from ...config.past import Filter, PastKind, When
from ...record import threads
from ...record.branches import Branch
from ...record.items import PRIVATE, Role
from ...record.schema import facts, items, observations
from ..entities import labels, owner
from ..entities.scanning import find_by_name
from ..entities.tables import mentions
from ..importers.times import AmbiguousDate, parse_time
from ..index import keywords
from ..index.terms import subject_terms, terms_of
from ..search.periods import period_asked
from ..search.query import SpeakerIndex
from ..search.scope import Scope

Condition = ColumnElement[bool]

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("owner", "the owner", "user", "me"), "user"),
    **dict.fromkeys(("assistant", "agent", "you"), "assistant"),
}
_CALENDAR = re.compile(r"(19\d\d|2[01]\d\d)(?:-(\d\d?)(?:-(\d\d?))?)?")
_TIME_OF_DAY = re.compile(r":|T\d|^\d{9}")
_MICROSECOND = timedelta(microseconds=1)
_MOST_TERMS = 32
# Up to this many items are looked up and sorted. More are met sooner by a walk in time order.
_FEW = 1_000


@dataclass(frozen=True)
class NarrowedScope(Scope):
    """A scope with further conditions, which the search engine applies like its own."""

    narrowing: Sequence[Condition] = field(default=(), compare=False)

    def conditions(self, db: Connection) -> list[Condition]:
        return [*super().conditions(db), *self.narrowing]


def narrow(
    db: Connection, scope: Scope, where: Filter, zone: tzinfo, speakers: SpeakerIndex
) -> NarrowedScope:
    """What both the scope and the filter permit."""
    given = {each.name: getattr(scope, each.name) for each in fields(Scope)}
    since = read_period("since", where.since, zone)[0] if where.since else None
    until = read_period("until", where.until, zone)[1] if where.until else None
    if since and until and since > until:
        raise InputError(f"since ({since:%Y-%m-%d}) is after until ({until:%Y-%m-%d}).")
    if since:
        given["since"] = max(since.timestamp(), scope.since or -float("inf"))
    if until:
        given["until"] = min(until.timestamp(), scope.until or float("inf"))
    narrowing = []
    if where.kind == "episode":
        given["kind"] = where.kind
    elif where.kind:
        narrowing.append(_of_kind(db, where.kind))
    if name := _tidy(where.speaker):
        narrowing.append(_said_by(db, name, speakers, scope.audience))
    if name := _tidy(where.about):
        narrowing.append(_about(db, name, scope.audience))
    if name := _tidy(where.thread):
        narrowing.append(_in_thread(db, name, scope.audience))
    return NarrowedScope(**given, narrowing=narrowing)


def read_period(name: str, when: When, zone: tzinfo) -> tuple[datetime, datetime]:
    """The first and last moment of a year, month, day or phrase such as "last week"."""
    text = when.strip() if isinstance(when, str) else when.isoformat()
    try:
        if match := _CALENDAR.fullmatch(text):
            year, month, day = (int(part or 1) for part in match.groups())
            start = datetime(year, month, day, tzinfo=zone)
            length = relativedelta(days=1) if match[3] else relativedelta(months=1)
            return start, start + (length if match[2] else relativedelta(years=1)) - _MICROSECOND
        start = parse_time(text, zone)
    except AmbiguousDate as error:
        raise InputError(f"{name}: {error}.") from None
    except ValueError:
        if period := period_asked(text[:NAME_CHARS], datetime.now(zone)):
            return period[0], period[1] - _MICROSECOND
        raise InputError(
            f"{name}: {text[:60]!r} is not a date. Write it like 2026-03-15, 2026-03 or 2026."
        ) from None
    if _TIME_OF_DAY.search(text):
        return start, start
    return start, start + timedelta(days=1) - _MICROSECOND


def terms_in(query: str) -> list[str]:
    return subject_terms(storable(query)[:QUERY_CHARS])[:_MOST_TERMS]


def holding_words(db: Connection, queries: Sequence[str]) -> Condition:
    """True of the items that hold every word of any one query, in any form."""
    each = [keywords.holding(db, terms) for terms in map(terms_in, queries) if terms]
    return _among(db, *each) if each else false()


def _tidy(name: str | None) -> str:
    return storable(name or "").strip()[:NAME_CHARS]


def _among(db: Connection, *selections: Select) -> Condition:
    """True of the items that any of these selects."""
    ids: set[int] = set()
    for each in selections:
        ids.update(db.scalars(each.limit(_FEW + 1)))
    if len(ids) <= _FEW:
        return items.c.id.in_(sorted(ids))
    # An expression, so that the database does not start from these ids.
    return or_(*((items.c.id + 0).in_(each) for each in selections))


def _of_kind(db: Connection, kind: PastKind) -> Condition:
    if kind not in get_args(PastKind):
        raise InputError(f"kind must be one of {', '.join(get_args(PastKind))}.")
    if (table := {"fact": facts, "observation": observations}.get(kind)) is not None:
        return _among(db, select(table.c.item_id))
    return items.c.kind == kind


def _said_by(db: Connection, name: str, speakers: SpeakerIndex, audience: str) -> Condition:
    speakers.catch_up(db)
    role, names = _ROLES.get(name.casefold()), []
    if role:
        said = items.c.role == role
    else:
        terms = set(terms_of(name))
        sharing = {each for word in re.findall(r"\w+", name) for each in speakers.named_by(word)}
        names = sorted(each for each in sharing if terms.issubset(terms_of(each)))
        said = items.c.speaker.in_([name, *names])
    if not (role or names or _any(db, said)) and audience == PRIVATE:
        raise InputError(
            f"No speaker is called {name!r}. Give owner, assistant, or the name of someone who "
            "wrote; about finds what was said of someone."
        )
    said &= items.c.kind == "message"
    # The index lists the messages only of those who say little.
    each = [speakers.spoken_by([one], None) for one in names] or [speakers.spoken_by([], role)]
    if all(each) and sum(map(len, each)) <= _FEW:
        return said & items.c.id.in_([key for ids in each for key in ids])
    return said


def _about(db: Connection, name: str, audience: str) -> Condition:
    if _ROLES.get(name.casefold()) == "user":
        return items.c.id.in_(owner.fact_ids(db)) | (items.c.role == "user")
    # The name's own words count too, since entities are found a moment after a text is stored.
    selections = [keywords.holding(db, terms)] if (terms := terms_in(name)) else []
    if audience == PRIVATE:  # That two names are one person's may be private.
        meant = find_by_name(db, name)
        known = labels.of_entities(db, meant)
        named = mentions.c.label_id.in_([label.id for label in known])
        selections.append(select(mentions.c.item_id).where(named))
        if any(owner.is_owner(db, each) for each in meant):  # Facts call them "the owner".
            selections.append(select(items.c.id).where(items.c.id.in_(owner.fact_ids(db))))
    return _among(db, *selections)


def _in_thread(db: Connection, name: str, audience: str) -> Condition:
    if audience == PRIVATE:
        thread = threads.named(db, name)
    elif not (thread := threads.find(db, name)) or thread.audience != audience:
        raise InputError(f"There is no thread named {name!r}.")
    branch = Branch.ending_at(db, thread.head_id)
    made_in = select(items.c.id).where(items.c.thread_id == thread.id, items.c.position.is_(None))
    if branch.length <= _FEW:
        return _among(db, select(items.c.id).where(branch.condition()), made_in)
    parts = (
        (items.c.thread_id + 0 == each.thread_id) & (items.c.position <= each.last)
        for each in branch.segments
    )
    return or_(items.c.thread_id + 0 == thread.id, *parts)


def _any(db: Connection, condition: Condition) -> bool:
    return db.scalar(select(items.c.id).where(condition).limit(1)) is not None
