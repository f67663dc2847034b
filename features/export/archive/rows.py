"""A table's rows as an export holds them, and back."""

from collections.abc import Callable, Iterator
from typing import Any

from sqlalchemy import Connection, Table, select

from ....record import json_rows
from .contents import PROPERTIES

Row = dict[str, Any]


def written(db: Connection, table: Table) -> Iterator[Row]:
    """In the order of their keys, and without their empty fields."""
    query = select(table).order_by(*table.primary_key)
    if table.name == "properties":
        query = query.where(table.c.name.in_(PROPERTIES))
    for stored in db.execute(query.execution_options(yield_per=500)).mappings():
        yield json_rows.encode(_at_rest(table.name, dict(stored)))


def reader(table: Table) -> Callable[[Row], Row]:
    """The function raises ValueError, TypeError or KeyError for a row that does not fit."""
    decode = json_rows.decoder(table)

    def read(fields: Row) -> Row:
        row = decode(fields)
        if table.name == "items" and (row["parent_id"] or 0) >= row["id"]:
            raise ValueError("it comes before its parent")
        return _at_rest(table.name, row)

    return read


def _at_rest(table: str, row: Row) -> Row:
    """Vectors are made anew, and no work that was under way goes on in another home."""
    if table == "items" and row["space"]:
        row["space"] = ""
    elif table == "turn_runs" and row["status"] not in ("done", "blocked", "failed"):
        row.update(status="cancelled", wake=None)
    elif table == "approvals" and row["status"] == "pending":
        row["status"] = "expired"
    return row
