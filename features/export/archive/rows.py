"""A table's rows as JSON objects, and back."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Column, Connection, LargeBinary, Table, select

from ....record.schema import Instant
from .contents import PROPERTIES

Row = dict[str, Any]


def written(db: Connection, table: Table) -> Iterator[Row]:
    """In the order of their keys, and without their empty fields."""
    query = select(table).order_by(*table.primary_key)
    if table.name == "properties":
        query = query.where(table.c.name.in_(PROPERTIES))
    for stored in db.execute(query.execution_options(yield_per=500)).mappings():
        yield plain(_at_rest(table.name, dict(stored)))


def plain(row: Mapping[Any, Any]) -> Row:
    """The row as JSON can hold it. `reader` is the way back."""
    return {str(name): _plain(value) for name, value in row.items() if value is not None}


def reader(table: Table) -> Callable[[Row], Row]:
    """The function raises ValueError, TypeError or KeyError for a row that does not fit."""
    readers = {column.name: _column_reader(column) for column in table.columns}

    def read(fields: Row) -> Row:
        if unknown := fields.keys() - readers.keys():
            raise ValueError(f"it has an unknown field, {min(unknown)!r}")
        row: Row = {
            name: None if (value := fields.get(name)) is None else convert(value)
            for name, convert in readers.items()
        }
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


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    return value.hex() if isinstance(value, bytes) else value


def _column_reader(column: Column) -> Callable[[Any], Any]:
    if isinstance(column.type, Instant):
        return _instant
    if isinstance(column.type, LargeBinary):
        return bytes.fromhex
    if isinstance(column.type, JSON):
        return lambda value: value
    kind = column.type.python_type

    def checked(value: Any) -> Any:
        if type(value) is not kind and (type(value), kind) != (int, float):
            raise TypeError(f"{column.name!r} is not of type {kind.__name__}")
        return value

    return checked


def _instant(text: str) -> datetime:
    if not (time := datetime.fromisoformat(text)).tzinfo:
        raise ValueError(f"{text!r} has no zone")
    return time
