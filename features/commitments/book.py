"""Commitments as the owner reads and changes them by hand."""

from datetime import UTC, date, datetime
from typing import Literal, get_args

from ...config.errors import InputError
from ...memory.memory import Memory
from ...record.items import parse_id
from . import store
from .store import Commitment, CommitmentChange, State, Who

Which = Literal["open", "done", "dropped", "closed", "all"]

_STATES: dict[str, tuple[State, ...]] = {
    **{state: (state,) for state in get_args(State)},
    "closed": ("done", "dropped"),
    "all": get_args(State),
}


class CommitmentBook:
    """Lists, adds, closes and reopens commitments, as `agent.commitments`."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._record = memory, memory.record

    def all(self, state: Which | str = "open", limit: int | None = None) -> list[Commitment]:
        """Those in that state, by due date. With `limit`, only the newest so many."""
        if state not in _STATES:
            raise InputError(f"The state must be one of {', '.join(_STATES)}.")
        with self._record.read() as db:
            return store.listed(db, _STATES[state], self._memory.zone, limit)

    def get(self, commitment_id: str | int) -> Commitment:
        if not (found := self._find(parse_id(commitment_id))):
            raise InputError(f"There is no commitment {commitment_id}.")
        return found

    def add(self, what: str, *, who: Who | str = "owner", due: date | str = "") -> Commitment:
        """Add what the owner is to do, what they are `owed`, or what the `agent` is to do."""
        if not (party := next((each for each in get_args(Who) if each == who), None)):
            raise InputError(f"who must be one of {', '.join(get_args(Who))}.")
        wording, day = store.checked_wording(what), self._day(due)
        return self.apply(CommitmentChange(party, "open", datetime.now(UTC), wording, day), None)

    def done(self, commitment_id: str | int) -> Commitment:
        return self._set(commitment_id, "done")

    def drop(self, commitment_id: str | int) -> Commitment:
        return self._set(commitment_id, "dropped")

    def reopen(self, commitment_id: str | int, *, due: date | str = "") -> Commitment:
        """Open it again, or give an open one another due date."""
        return self._set(commitment_id, "open", self._day(due))

    def undo(self, commitment_id: str | int) -> Commitment | None:
        """Take back its latest change. None if that was what made it."""
        key = int(self.get(commitment_id).id)
        with self._record.write() as db:
            if store.load(db, [key], self._memory.zone):
                store.undo_last(db, key)
        return self._indexed(key)

    def change(self, verb: str, commitment_id: str | int) -> Commitment | None:
        """Call `done`, `drop`, `reopen` or `undo` by its name."""
        if verb not in ("done", "drop", "reopen", "undo"):
            raise InputError(f"{verb[:20]!r} is not one of done, drop, reopen and undo.")
        return getattr(self, verb)(commitment_id)

    def apply(self, change: CommitmentChange, to: Commitment | None) -> Commitment:
        """Store a change that has been checked. With no `to`, it makes a new commitment."""
        with self._record.write() as db:
            if to and not store.load(db, [int(to.id)], self._memory.zone):
                raise InputError(f"There is no commitment {to.id}.")
            key = store.add_entry(db, change, to)
        return self._indexed(key) or self.get(key)

    def _set(self, commitment_id: str | int, state: State, due: date | None = None) -> Commitment:
        known = self.get(commitment_id)
        if known.state == state and due in (None, known.due):
            return known
        now = max(datetime.now(UTC), known.changed)
        return self.apply(CommitmentChange(known.who, state, now, due=due), known)

    def _find(self, key: int) -> Commitment | None:
        with self._record.read() as db:
            return next(iter(store.load(db, [key], self._memory.zone)), None)

    def _indexed(self, key: int) -> Commitment | None:
        if found := self._find(key):
            self._memory.upkeep.index_soon([int(found.wording_id)])
        return found

    def _day(self, due: date | str) -> date | None:
        if not due:
            return None
        if day := store.read_due(str(due)):
            return day
        return self._memory.parse_time(str(due)).astimezone(self._memory.zone).date()
