"""What lets the agent act unasked. An export brings it only if the owner trusts the export."""

from collections.abc import Iterator

from sqlalchemy import Connection, Table

from ....record.runs.tables import allowances
from ....record.schema import Rights, every_table
from .contents import CODE_FOLDERS
from .reading import Exported
from .rows import Row


def rows_without_rights(export: Exported, table: Table) -> Iterator[Row]:
    rights = _declared().get(table)
    for row in export.rows(table):
        if rights and row[rights.column]:
            yield {**row, **rights.otherwise}
        elif table is not allowances:
            yield row


def rights_in(export: Exported) -> dict[str, int]:
    counts = {
        "files of skills and plug-ins": len(export.files(CODE_FOLDERS)),
        "standing permissions": export.counts.get(allowances.name, 0),
    }
    for table, rights in _declared().items():
        counts[rights.title] = sum(1 for row in export.rows(table) if row[rights.column])
    return counts


def grant(db: Connection, export: Exported) -> None:
    for row in export.rows(allowances):
        db.execute(allowances.delete().filter_by(**row))
        db.execute(allowances.insert(), row)
    for table, rights in _declared().items():
        for row in export.rows(table):
            if row[rights.column]:
                this = table.update().where(*(key == row[key.name] for key in table.primary_key))
                db.execute(this.values({name: row[name] for name in rights.otherwise}))


def _declared() -> dict[Table, Rights]:
    return {table: info.rights for table, info in every_table().items() if info.rights}
