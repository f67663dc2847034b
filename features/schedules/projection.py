"""What the record asks about schedules, when a message is retried or a job reports."""

from collections.abc import Collection

from sqlalchemy import Connection, select

from ...record.projections import Projection
from ...record.schema import threads
from .tables import schedules


class ScheduleProjection(Projection):
    """A schedule stands only while its item does, so nothing here needs to be written."""

    def count_reminders(self, db: Connection, ids: Collection[int]) -> int:
        standing = select(schedules.c.item_id).where(schedules.c.next_run.is_not(None))
        return len(set(db.scalars(standing)).intersection(ids))

    def destination(self, db: Connection, schedule_id: int) -> tuple[str, str] | None:
        made_in = select(threads.c.name, schedules.c.channel).join_from(schedules, threads)
        thread, channel = db.execute(made_in.where(schedules.c.item_id == schedule_id)).one()
        return (thread, channel) if thread else None
