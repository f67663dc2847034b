"""Who has spoken, and which messages are theirs."""

import threading
from array import array
from collections.abc import Iterable

from sqlalchemy import Connection, Text, bindparam, cast, func, select

from ...record.database import get_property
from ...record.items import Role
from ...record.schema import items
from ..index.terms import terms_of
from ..index.vectors import ROLE_NAMES, WORD

# Whoever says more than this is not drowned out by the others, and needs no search of their own.
_MOST_SPOKEN = 3_000
_LAST = select(func.coalesce(func.max(items.c.id), 0))
_SPOKEN_AFTER = (
    select(items.c.speaker, items.c.role, func.aggregate_strings(cast(items.c.id, Text), " "))
    .where(items.c.id > bindparam("after"), items.c.kind == "message", items.c.text.is_not(None))
    .group_by(items.c.speaker, items.c.role)
)


class Roster:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._start_over("")

    def catch_up(self, db: Connection) -> None:
        with self._lock:
            if (revision := get_property(db, "items_revision")) != self._revision:
                self._start_over(revision)
            last = db.execute(_LAST).scalar_one()
            if last > self._read_through:
                for speaker, role, ids in db.execute(_SPOKEN_AFTER, {"after": self._read_through}):
                    self._learn(speaker, role, ids)
                self._read_through = last

    def named_by(self, word: str) -> list[str]:
        with self._lock:
            return sorted(self._by_term.get(" ".join(terms_of(word)), ()))

    def spoken_by(self, speakers: Iterable[str], role: Role | None) -> list[int]:
        keys = [*(("speaker", speaker) for speaker in speakers), ("role", role)]
        with self._lock:
            each = [self._spoken.get(key, ()) for key in keys]
            found = sorted({key for ids in each if len(ids) <= _MOST_SPOKEN for key in ids})
        return found[-2 * _MOST_SPOKEN :]

    def _start_over(self, revision: str) -> None:
        self._revision, self._read_through = revision, 0
        self._by_term: dict[str, set[str]] = {}
        self._spoken: dict[tuple[str, str | None], array[int]] = {}

    def _learn(self, speaker: str | None, role: Role, ids: str) -> None:
        for key in (("speaker", speaker), ("role", role)):
            if len(known := self._spoken.setdefault(key, array("q"))) <= _MOST_SPOKEN:
                known.extend(map(int, ids.split()))
        if speaker and speaker not in ROLE_NAMES:
            for word in WORD.findall(speaker):
                self._by_term.setdefault(" ".join(terms_of(word)), set()).add(speaker)
