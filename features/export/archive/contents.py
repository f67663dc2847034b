"""What an export holds. Each table declares whether it is among it."""

from pathlib import Path

from sqlalchemy import Table

from ....record.schema import every_table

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


def exported_tables() -> list[Table]:
    return [table for table, info in every_table().items() if info.fate == "exported"]


def is_carried(path: Path) -> bool:
    """Of a shelf's repository only its history is: its config and hooks may hold keys or code."""
    parts = [part.lower().rstrip(". ") for part in path.parts]
    if parts[0] != "shelves" or ".git" not in parts:
        return "__pycache__" not in parts
    inside = parts[parts.index(".git") + 1 :]
    return bool(inside) and inside[0] in _OF_GIT and inside[1:2] != ["info"]
