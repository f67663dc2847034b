"""What an export holds: which files, and each table's rows as they are written and read back."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table, select

from ....record import json_rows
from ....record.schema import every_table

Row = dict[str, Any]
MANIFEST = "everthread-export.json"
FORMAT = 1
PROPERTIES = (
    "backlog_reckoned",
    "hash_key",
    "erasures",
    "entities_scanned_through",
    "thought_at",
    "thought_through",
)
"""The others belong to one installation, and some are secrets."""
FOLDERS = ("personalities", "shelves", "attachments", "workspace", "sandbox/sent", "cloned-from")
CODE_FOLDERS = ("skills", "plugins", "changes")
"""Restored only from an export that the owner trusts."""

_OF_GIT = ("objects", "refs", "head", "packed-refs", "index")


def exported_rows(db: Connection, table: Table) -> Iterator[Row]:
    """A table's rows in the order of their keys, and without their empty fields."""
    query = select(table).order_by(*table.primary_key)
    if table.name == "properties":
        query = query.where(table.c.name.in_(PROPERTIES))
    for stored in db.execute(query.execution_options(yield_per=500)).mappings():
        yield json_rows.encode(_at_rest(table.name, dict(stored)))


def row_reader(table: Table) -> Callable[[Row], Row]:
    """A decoder, which raises ValueError, TypeError or KeyError for a row that does not fit."""
    decode, upgrade = json_rows.decoder(table), every_table()[table].upgrade

    def read(fields: Row) -> Row:
        row = decode(upgrade(fields))
        if table.name == "items" and (row["parent_id"] or 0) >= row["id"]:
            raise ValueError("it comes before its parent")
        return _at_rest(table.name, row)

    return read


def _at_rest(table: str, row: Row) -> Row:
    """The row without vectors, which are made anew, and with no work still under way."""
    if table == "items" and row["space"]:
        row["space"] = ""
    elif table == "turn_runs" and row["status"] not in ("done", "blocked", "failed"):
        row.update(status="cancelled", wake=None)
    elif table == "approvals" and row["status"] == "pending":
        row["status"] = "expired"
    return row


def exported_tables() -> list[Table]:
    return [table for table, info in every_table().items() if info.fate == "exported"]


def is_carried(path: Path) -> bool:
    """Whether a file is exported. Of git only the history is: the rest may hold keys or code."""
    parts = [part.lower().rstrip(". ") for part in path.parts]
    if parts[0] != "shelves" or ".git" not in parts:
        return "__pycache__" not in parts
    inside = parts[parts.index(".git") + 1 :]
    return bool(inside) and inside[0] in _OF_GIT and inside[1:2] != ["info"]
