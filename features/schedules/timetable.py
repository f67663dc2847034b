"""The owner's reminders and jobs, and the log of their runs."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from sqlalchemy import ColumnElement, Connection, Row, func, select

from ...config.errors import InputError
from ...config.limits import storable
from ...record.database import Record
from ...record.items import Origin, load_item, parse_id
from ...record.projections import Projection
from ...record.runs.run import TO_OWNER
from ...record.schema import items, threads
from ...record.storing import Draft, rewrite, store
from ...record.threads import MAIN
from .tables import firings, schedules
from .timing import Timing

TEXT_CHARS = 4_000
MOST_SCHEDULES = 500

ScheduleKind = Literal["reminder", "job", "watch"]
Outcome = Literal["sent", "done", "asked", "waiting", "skipped", "failed", "stopped"]

# A schedule ends with its item: when that is erased, or its message is retried.
_STANDS = (schedules.c.next_run.is_not(None), items.c.text.is_not(None), ~items.c.replaced)
_WITH_ITEMS = schedules.join(items, items.c.id == schedules.c.item_id)
_STANDING = (
    select(schedules, items.c.text, items.c.origin, threads.c.name)
    .select_from(_WITH_ITEMS.join(threads, threads.c.id == schedules.c.thread_id))
    .where(*_STANDS)
    .order_by(schedules.c.next_run)
)


class ScheduleProjection(Projection):
    """A schedule stands only while its item does, so nothing here needs to be written."""

    def count_reminders(self, db: Connection, ids: Collection[int]) -> int:
        standing = select(schedules.c.item_id).where(schedules.c.next_run.is_not(None))
        return len(set(db.scalars(standing)).intersection(ids))

    def destination(self, db: Connection, schedule_id: int) -> tuple[str, str] | None:
        made_in = select(threads.c.name, schedules.c.channel).join_from(schedules, threads)
        thread, channel = db.execute(made_in.where(schedules.c.item_id == schedule_id)).one()
        return (thread, channel) if thread else None


@dataclass(frozen=True)
class WatchState:
    """What a watch has seen. It holds no words."""

    last_id: int = 0
    page: str = ""
    """A keyed hash of the address, so that an edited watch starts anew."""
    lines: list[str] = field(default_factory=list)
    """A keyed hash of each of the page's lines."""
    failures: int = 0
    telling: dict[str, Any] | None = None
    """The state that follows once the task under way has told of what it was given."""
    run_key: str = ""
    """That task's key, which a pause or a change of the clock would otherwise alter."""


@dataclass(frozen=True)
class Schedule:
    """A reminder or a job, and when it is next due."""

    id: str
    kind: ScheduleKind
    """A reminder is sent as it is; a job's text is a task for the model, and so is a watch's."""
    text: str
    timing: Timing
    next_run: datetime
    paused: bool
    thread: str
    channel: str
    grants: list[str]
    origin: Origin

    def __str__(self) -> str:
        when = "paused" if self.paused else f"{self.next_run:%a %Y-%m-%d %H:%M %Z}"
        return f"#{self.id} {self.kind}, {when}, {self.timing}: {self.text}"


@dataclass(frozen=True)
class Firing:
    schedule_id: str
    text: str
    due: datetime
    ended: datetime
    outcome: Outcome
    message_id: str | None
    """The reminder, or the job's report."""


class Timetable:
    def __init__(self, record: Record, zone: tzinfo) -> None:
        self._record, self._zone = record, zone
        self._follows_the_zone = False

    def add(
        self,
        kind: ScheduleKind,
        draft: Draft,
        timing: Timing,
        thread_id: int,
        channel: str,
        grants: Sequence[str] = (),
    ) -> Schedule:
        draft.text = _checked_text(draft.text, kind)
        if grants and kind == "reminder":
            raise InputError("A reminder calls no tools, so there is nothing to allow.")
        first = timing.after(datetime.now(UTC), self._zone) or timing.start
        with self._record.write() as db:
            if len(db.execute(_STANDING).all()) >= MOST_SCHEDULES:
                raise InputError(f"There are {MOST_SCHEDULES} schedules already. Delete some.")
            item_id = store(db, [draft])[0]
            row = schedules.insert().values(
                item_id=item_id,
                kind=kind,
                next_run=first,
                paused=False,
                thread_id=thread_id,
                channel=channel,
                grants=list(grants),
                **self._columns(timing),
            )
            db.execute(row)
            return self._one(db, item_id)

    def all(self) -> list[Schedule]:
        """Every schedule, the soonest first."""
        self._follow_the_zone()
        with self._record.read() as db:
            return self._select(db)

    def due(self, now: datetime) -> list[Schedule]:
        self._follow_the_zone()
        with self._record.read() as db:
            return self._select(db, schedules.c.next_run <= now, ~schedules.c.paused)

    def get(self, schedule_id: str) -> Schedule:
        self._follow_the_zone()
        with self._record.read() as db:
            return self._one(db, schedule_id)

    def edit(self, schedule_id: str, text: str | None, timing: Timing | None) -> Schedule:
        """Change what is given. It keeps its id, so a job keeps its earlier runs."""
        with self._record.write() as db:
            schedule = self._one(db, schedule_id)
            if text is not None and text != schedule.text:
                rewrite(db, load_item(db, int(schedule.id)), _checked_text(text, schedule.kind))
            if timing:
                first = timing.after(datetime.now(UTC), self._zone) or timing.start
                _update(db, schedule, next_run=first, **self._columns(timing))
            return self._one(db, schedule_id)

    def restore(self, schedule_id: str) -> Schedule:
        """Bring back one that was deleted, if it still has a run to come."""
        this = schedules.c.item_id == parse_id(schedule_id)
        with self._record.write() as db:
            row = db.execute(select(schedules).where(this)).first()
            if row and not row.next_run:
                if not (coming := self._timing_of(row).after(datetime.now(UTC), self._zone)):
                    raise InputError("Its time has passed. Add it again with another.")
                db.execute(schedules.update().where(this).values(next_run=coming))
            return self._one(db, schedule_id)

    def pause(self, schedule_id: str) -> Schedule:
        with self._record.write() as db:
            _update(db, self._one(db, schedule_id), paused=True)
            return self._one(db, schedule_id)

    def resume(self, schedule_id: str) -> Schedule:
        """Go on from now if it repeats. A single run that has passed fires at once."""
        with self._record.write() as db:
            if (schedule := self._one(db, schedule_id)).paused:
                coming = schedule.timing.after(datetime.now(UTC), self._zone)
                _update(db, schedule, paused=False, next_run=coming or schedule.next_run)
            return self._one(db, schedule_id)

    def delete(self, schedule_id: str) -> Schedule:
        with self._record.write() as db:
            _update(db, schedule := self._one(db, schedule_id), next_run=None)
            return schedule

    def change(self, verb: str, schedule_id: str) -> str:
        """Pause, resume or delete it, and say how it now stands."""
        if verb not in ("pause", "resume", "delete"):
            raise InputError(f"{verb[:20]!r} is not one of pause, resume and delete.")
        schedule = getattr(self, verb)(schedule_id)
        return f"Deleted: {schedule}" if verb == "delete" else str(schedule)

    def fired(
        self,
        schedule: Schedule,
        outcome: Outcome,
        message_id: str | None,
        now: datetime,
        *,
        seen: WatchState | None = None,
        is_over: bool = False,
    ) -> None:
        """Log the run and go on from `now`, so that any number of missed runs was this one."""
        with self._record.write() as db:
            entry = firings.insert().values(
                schedule_id=int(schedule.id),
                due=schedule.next_run,
                ended=now,
                outcome=outcome,
                message_id=message_id and int(message_id),
            )
            db.execute(entry)
            # Read again, since it may have been edited or deleted while it ran.
            for current in self._select(db, schedules.c.item_id == int(schedule.id)):
                coming = None if is_over else current.timing.after(now, self._zone)
                _update(db, current, next_run=coming, **self._columns(current.timing))
                if seen:
                    _update(db, schedule, seen=asdict(seen))

    def seen_by(self, watch: Schedule) -> WatchState:
        with self._record.read() as db:
            seen = db.scalar(select(schedules.c.seen).where(schedules.c.item_id == int(watch.id)))
        return WatchState(**seen or {})

    def looked(self, watch: Schedule, seen: WatchState, now: datetime | None = None) -> None:
        """Keep what a watch has seen and, given the time, go on to its next look."""
        with self._record.write(durable=False) as db:
            _update(db, watch, seen=asdict(seen))
            for current in self._select(db, schedules.c.item_id == int(watch.id)):
                if now:
                    _update(db, current, next_run=current.timing.after(now, self._zone))

    def times_fired(self, schedule: Schedule) -> int:
        """How often its next run has been made already, by a clock that was ahead."""
        same = (firings.c.schedule_id == int(schedule.id), firings.c.due == schedule.next_run)
        with self._record.read() as db:
            return db.execute(select(func.count()).where(*same)).scalar_one()

    def take_back(self, now: datetime) -> None:
        """Make due on time what a clock that was ahead fired too early, or put off too far."""
        # If the schedule was made after `now`, it may be this clock that is wrong.
        early = select(firings.c.id, schedules.c.item_id, schedules.c.start).where(
            firings.c.schedule_id == schedules.c.item_id,
            items.c.id == schedules.c.item_id,
            *(schedules.c.every.is_(None), schedules.c.cron.is_(None)),
            *(items.c.time <= now, schedules.c.start > now, firings.c.ended > now),
        )
        with self._record.write() as db:
            for row in db.execute(early).all():
                db.execute(firings.update().where(firings.c.id == row.id).values(ended=now))
                again = schedules.update().where(schedules.c.item_id == row.item_id)
                db.execute(again.values(next_run=row.start))
            for schedule in self._select(db):
                coming = schedule.timing.after(now, self._zone)
                if coming and coming < schedule.next_run:
                    _update(db, schedule, next_run=coming, **self._columns(schedule.timing))

    def log(self, limit: int = 30) -> list[Firing]:
        """The last runs, the newest first."""
        query = select(firings, items.c.text).join(items, items.c.id == firings.c.schedule_id)
        with self._record.read() as db:
            return [
                Firing(
                    str(row.schedule_id),
                    row.text or "[erased]",
                    row.due.astimezone(self._zone),
                    row.ended.astimezone(self._zone),
                    row.outcome,
                    row.message_id and str(row.message_id),
                )
                for row in db.execute(query.order_by(firings.c.id.desc()).limit(limit))
            ]

    def _follow_the_zone(self) -> None:
        """Keep a repeating 09:00 at 09:00 where the owner is, after they have moved."""
        if self._follows_the_zone:
            return
        moved = _STANDING.where(schedules.c.zone != str(self._zone))
        with self._record.read() as db:
            has_moved = db.execute(moved).first()
        if has_moved:
            with self._record.write() as db:
                for row in db.execute(moved).all():
                    timing, coming = self._timing_of(row), row.next_run
                    if timing.follows_the_clock:  # The same day's run: none is skipped or doubled.
                        coming = coming.astimezone(self._zone_of(row)).replace(tzinfo=self._zone)
                    _update(
                        db, self._one(db, row.item_id), next_run=coming, **self._columns(timing)
                    )
        self._follows_the_zone = True

    def _columns(self, timing: Timing) -> dict[str, Any]:
        local = timing.local_start and timing.local_start.isoformat()
        return {**vars(timing), "local_start": local, "zone": str(self._zone)}

    def _timing_of(self, row: Row[Any]) -> Timing:
        local = row.start.astimezone(self._zone_of(row)).replace(tzinfo=None)
        if row.local_start:
            local = datetime.fromisoformat(row.local_start)
        return Timing(row.start, row.every, row.cron, local)

    def _zone_of(self, row: Row[Any]) -> tzinfo:
        try:
            return ZoneInfo(row.zone)
        except (ZoneInfoNotFoundError, ValueError):  # A machine's zone may have no name.
            return self._zone

    def _one(self, db: Connection, schedule_id: str | int) -> Schedule:
        if found := self._select(db, schedules.c.item_id == parse_id(schedule_id)):
            return found[0]
        raise InputError(f"No reminder or job has the id {schedule_id}.")

    def _select(self, db: Connection, *conditions: ColumnElement[bool]) -> list[Schedule]:
        return [
            Schedule(
                id=str(row.item_id),
                kind=row.kind,
                text=row.text,
                timing=self._timing_of(row),
                next_run=row.next_run.astimezone(self._zone),
                paused=row.paused,
                # The main thread is private, so what falls back on it goes to the owner alone.
                thread=row.name or MAIN,
                channel=row.channel if row.name else TO_OWNER,
                grants=row.grants,
                origin=row.origin,
            )
            for row in db.execute(_STANDING.where(*conditions))
        ]


def _checked_text(text: str, kind: ScheduleKind) -> str:
    if not 0 < len(text := storable(text).strip()) <= TEXT_CHARS:
        raise InputError(f"The text of a {kind} must have 1 to {TEXT_CHARS:,} characters.")
    return text


def _update(db: Connection, schedule: Schedule, **values: Any) -> None:
    db.execute(schedules.update().where(schedules.c.item_id == int(schedule.id)).values(**values))
