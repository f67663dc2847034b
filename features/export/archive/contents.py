"""What an export holds. Every table is in one of these lists, and a test checks that."""

from pathlib import Path

from sqlalchemy import Table

from ....record.copying import every_table

MANIFEST = "everthread-export.json"
FORMAT = 1

EXPORTED = frozenset(
    {
        *("properties", "threads", "items", "sources", "log_parts", "observations", "traces"),
        *("facts", "runs", "revisions", "unmined", "portraits", "personality_versions", "usage"),
        *("documents", "passages", "barred_sentences", "imported_chats"),
        *("entity_labels", "entity_mentions", "entity_pairs", "causes"),
        *("turn_runs", "calls", "approvals", "allowances", "tool_habits"),
        *("schedules", "firings", "offers", "places"),
        *("nights", "proposals", "done_tasks", "thoughts", "watched_files"),
        *("client_marks", "stored_values", "episodes", "slices", "set_aside"),
        *("old_branches", "set_aside_items"),
    }
)
REBUILT = frozenset({"vectors", "changes", "entity_keys", "graph_changes"})
TRANSIENT = frozenset(
    {"jobs", "leases", "erasures", "inbox", "outbox", "submissions", "submission_files", "spending"}
)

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
    return [table for table in every_table() if table.name not in REBUILT | TRANSIENT]


def is_carried(path: Path) -> bool:
    """Of a shelf's repository only its history is: its config and hooks may hold keys or code."""
    parts = [part.lower().rstrip(". ") for part in path.parts]
    if parts[0] != "shelves" or ".git" not in parts:
        return "__pycache__" not in parts
    inside = parts[parts.index(".git") + 1 :]
    return bool(inside) and inside[0] in _OF_GIT and inside[1:2] != ["info"]
