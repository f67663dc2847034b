"""Admits or refuses each unattended request, against one ledger for all of the owner's agents."""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property

from sqlalchemy import Connection, select

from ...config.errors import EverthreadError, InputError
from ...config.loading import load_settings
from ...config.members import member_of
from ...config.paths import Home
from ...config.settings import Settings
from ...config.wording import counted, dollars
from ...models.chat import Usage
from ..database import Record, get_property, open_record, set_property, upsert
from ..jobs import JobQueue, NotNow
from ..runs.run import Run
from ..runs.tables import turn_runs
from ..schema import spending
from .shares import IMAGES, SHARES, Share, limits_on, share_of, whole_budget

_EXTENDED = "budget_extended"
_TOLD = "budget_told"
_REFUSED = "budget_refused"
_COUNTERS = ("tokens", "dollars", "images")
_ADD = upsert(
    spending,
    lambda new: new.on_conflict_do_update(
        index_elements=list(spending.primary_key),
        set_={name: spending.c[name] + new.excluded[name] for name in _COUNTERS},
    ),
)


class BudgetReached(NotNow, EverthreadError):
    """The request was not sent. Whatever made it can go on at `until`."""


@dataclass(frozen=True)
class Spent:
    tokens: int = 0
    dollars: float = 0
    images: int = 0

    @classmethod
    def on(cls, purpose: str, usage: Usage | None) -> "Spent":
        """What a request counts for. Cached input counts a tenth, about what providers charge."""
        if usage is None:
            return cls()
        tokens = usage.input_tokens + usage.output_tokens - usage.cached_tokens * 9 // 10
        return cls(tokens, usage.cost or 0, 1 if purpose == IMAGES else 0)

    @classmethod
    def total(cls, parts: Iterable["Spent"]) -> "Spent":
        parts = list(parts)
        return cls(*(sum(getattr(each, name) for each in parts) for name in _COUNTERS))


@dataclass(frozen=True)
class Reservation:
    """A request's estimate, which is counted until its real cost is known."""

    day: date
    purpose: str
    held: Spent


@dataclass(frozen=True)
class BudgetStatus:
    spent: Spent
    allowed: Spent
    shares: dict[Share, Spent]
    reached: str | None
    """The limit that work has met today, in words."""

    def __str__(self) -> str:
        spent, allowed = self.spent, self.allowed
        return (
            f"Spent today: {spent.tokens:,} of {allowed.tokens:,} tokens, "
            f"{dollars(spent.dollars)} of {dollars(allowed.dollars)} at known prices, "
            f"{spent.images:,} of {counted(allowed.images, 'image')}."
        )


@dataclass(frozen=True)
class _Refusal:
    reason: str
    only_paces: bool = False


class Budget:
    """The day's limits on unattended work. A forked agent spends from the first agent's."""

    def __init__(
        self, home: Home, settings: Settings, record: Record, *, read_only: bool = False
    ) -> None:
        self._read_only, self.is_hard = read_only, settings.budget.hard
        self._home, self._own_settings, self._own_record = home, settings, record
        self._parent_record: Record | None = None
        self._opening = threading.Lock()
        self.on_reached: Callable[[str], None] = lambda reason: None
        """Called once a day, in whichever of the owner's agents meets a limit first."""

    def reserve(self, purpose: str, estimate: Usage) -> Reservation:
        """Count the estimate at once, so that requests made side by side cannot all slip in."""
        reservation = Reservation(self._today(), purpose, Spent.on(purpose, estimate))
        with self._ledger().write(durable=False) as db:
            if not (refusal := self._refusal(db, purpose, reservation.held)):
                _add(db, reservation, reservation.held)
                return reservation
        raise self._reached(refusal)

    def reconcile(self, reservation: Reservation, usage: Usage | None) -> None:
        """Put what the request took in the place of its estimate."""
        spent, held = Spent.on(reservation.purpose, usage), reservation.held
        rest = Spent(*(getattr(spent, name) - getattr(held, name) for name in _COUNTERS))
        with self._ledger().write(durable=False) as db:
            _add(db, reservation, rest)

    def require(self, purpose: str, tokens: int) -> None:
        """Raise unless there is room for work that would be wasted if it stopped halfway."""
        with self._ledger().read() as db:
            refusal = self._refusal(db, purpose, Spent(tokens))
        if refusal:
            raise self._reached(refusal)

    def status(self) -> BudgetStatus:
        with self._ledger().read() as db:
            shares, multiple = self._spent(db), self._multiple(db)
            told, _, reason = get_property(db, _TOLD).partition("\n")
            reached = reason if told == self._limits_key(db) else None
        whole = whole_budget(self._settings, multiple)
        images = self._settings.budget.images_per_day * multiple
        allowed = Spent(int(whole.tokens), whole.dollars, images)
        return BudgetStatus(Spent.total(shares.values()), allowed, shares, reached)

    def extend(self) -> None:
        """Allow another day's budget today."""
        if self.is_hard:
            raise InputError("This budget is fixed. Only the owner of this install can raise it.")
        with self._ledger().write() as db:
            set_property(db, _EXTENDED, f"{self._today()} {self._multiple(db)}")
        self.resume_work()

    def resume_work(self) -> None:
        """If a limit has changed since this agent's work was refused, have that work try again."""
        with self._own_record.read() as db:
            until, _, limits_key = get_property(db, _REFUSED).partition(" ")
        if not until:
            return
        with self._ledger().read() as db:
            if limits_key == self._limits_key(db):
                return
        with self._own_record.write() as db:
            set_property(db, _REFUSED, "")
            waiting = (turn_runs.c.status == "waiting", turn_runs.c.wake == float(until))
            db.execute(turn_runs.update().where(*waiting).values(wake=time.time()))
        JobQueue(self._own_record).resume("budget")

    def holds_up(self, run: Run) -> bool:
        """Whether the run is waiting for tomorrow's budget."""
        return run.wake is not None and run.wake == self._midnight()

    def days_for(self, purpose: str, tokens: int, price: float | None) -> int:
        """How many days that much work takes if nothing else runs. 0 if none is allowed."""
        limits = list(limits_on(share_of(purpose), self._settings, 1))
        needs: list[tuple[float, float]] = [(tokens, min(each.tokens for each in limits))]
        if price:
            needs.append((price, min(each.dollars for each in limits)))
        if not all(daily for _, daily in needs):
            return 0
        return max(int(-(-whole // daily)) for whole, daily in needs)

    def close(self) -> None:
        if self._parent_record:
            self._parent_record.close()

    @property
    def _settings(self) -> Settings:
        """With a member's limits as the owner has them now."""
        first = self._first_settings
        if not (member := self.is_hard and member_of(self._home)):
            return first
        limits = member.model_dump(include={"tokens_per_day", "dollars_per_day"})
        return first.model_copy(update={"budget": first.budget.model_copy(update=limits)})

    @cached_property
    def _first_settings(self) -> Settings:
        """The first agent's settings: a fork cannot give itself more."""
        return load_settings(self._home.parent) if self._home.parent else self._own_settings

    def _ledger(self) -> Record:
        if not self._home.parent:
            return self._own_record
        with self._opening:
            if not self._parent_record:
                self._parent_record = open_record(
                    self._home.parent, self._settings, read_only=self._read_only
                )
            return self._parent_record

    def _today(self) -> date:
        return datetime.now(self._settings.zone).date()

    def _midnight(self) -> float:
        tomorrow = self._today() + timedelta(days=1)
        return datetime.combine(tomorrow, datetime.min.time(), self._settings.zone).timestamp()

    def _multiple(self, db: Connection) -> int:
        day, _, extensions = get_property(db, _EXTENDED).partition(" ")
        return 1 + int(extensions) if day == str(self._today()) else 1

    def _limits_key(self, db: Connection) -> str:
        """A text that changes whenever any limit does."""
        for_memory = self._settings.memory.background_tokens_per_day
        return f"{self._today()} {self._multiple(db)} {for_memory} {self._settings.budget}"

    def _spent(self, db: Connection) -> dict[Share, Spent]:
        rows = db.execute(select(spending).where(spending.c.day == str(self._today())))
        found = {row.share: Spent(row.tokens, row.dollars, row.images) for row in rows}
        return {share: found.get(share, Spent()) for share in SHARES}

    def _refusal(self, db: Connection, purpose: str, wanted: Spent) -> _Refusal | None:
        shares, multiple = self._spent(db), self._multiple(db)
        images = self._settings.budget.images_per_day * multiple
        if wanted.images and Spent.total(shares.values()).images + wanted.images > images:
            return _Refusal(f"The daily budget ({counted(images, 'image')}) is used up for today.")
        for limit in limits_on(share_of(purpose), self._settings, multiple):
            spent = Spent.total(shares[each] for each in limit.shares)
            # A request's price is known only afterwards. One that is free passes a limit of 0.
            in_dollars = spent.dollars > 0 and spent.dollars >= limit.dollars
            if in_dollars or spent.tokens + max(wanted.tokens, 1) > limit.tokens:
                return _Refusal(limit.reached(in_dollars=in_dollars), limit.only_paces)
        return None

    def _reached(self, refusal: _Refusal) -> BudgetReached:
        with self._ledger().write() as db:
            limits_key = self._limits_key(db)
            was_told = get_property(db, _TOLD).partition("\n")[0] == limits_key
            if is_news := not (was_told or refusal.only_paces):
                set_property(db, _TOLD, f"{limits_key}\n{refusal.reason}")
        until = self._midnight()
        with self._own_record.write() as db:
            set_property(db, _REFUSED, f"{until} {limits_key}")
        if is_news:
            self.on_reached(refusal.reason)
        return BudgetReached(refusal.reason, until)


def _add(db: Connection, reservation: Reservation, spent: Spent) -> None:
    place = {"day": str(reservation.day), "share": share_of(reservation.purpose)}
    db.execute(_ADD(db), place | vars(spent))
