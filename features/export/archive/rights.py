"""What lets the agent act unasked. An export brings it only if the owner trusts the export."""

from sqlalchemy import Connection

from ....record.runs.tables import allowances
from ...schedules.tables import schedules
from .contents import CODE_FOLDERS
from .reading import Exported
from .rows import Row


def without_rights(table: str, row: Row) -> Row | None:
    if table == schedules.name and row["grants"]:
        return {**row, "grants": [], "paused": True}
    return None if table == allowances.name else row


def rights_in(export: Exported) -> dict[str, int]:
    return {
        "files of skills and plug-ins": len(export.files(CODE_FOLDERS)),
        "standing permissions": export.counts.get(allowances.name, 0),
        "grants of tools to jobs, now paused": sum(
            bool(x["grants"]) for x in export.rows(schedules)
        ),
    }


def grant(db: Connection, export: Exported) -> None:
    for row in export.rows(allowances):
        db.execute(allowances.delete().filter_by(**row))
        db.execute(allowances.insert(), row)
    for row in export.rows(schedules):
        if row["grants"]:
            job = schedules.update().filter_by(item_id=row["item_id"])
            db.execute(job.values(grants=row["grants"], paused=row["paused"]))
