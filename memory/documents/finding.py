"""Finds the one document that the owner means by a path or a file name."""

from collections import defaultdict
from pathlib import Path

from sqlalchemy import Connection, select

from ...config.errors import InputError, one_line
from ...config.paths import user_path
from ...record.items import FILE_NAME, load_items
from ...record.schema import items, sources
from .tables import documents, passages

_GLIMPSE_CHARS = 40


def passages_of(db: Connection, name: str) -> list[int]:
    """Of the imported or attached document with this path or name, earlier versions included."""
    paths = {row.id: Path(row.path) for row in db.execute(select(documents)) if row.path}
    wanted = user_path(name).resolve()
    exact = [key for key, path in paths.items() if path == wanted]
    named = exact or [key for key, path in paths.items() if path.name == name]
    of_document = select(passages.c.item_id)
    found = {
        str(paths[key]): list(db.scalars(of_document.where(passages.c.document_id == key)))
        for key in named
    }
    if not exact:
        found |= _attached(db, name)
    if not found:
        raise InputError(f"No document named {name!r} was imported or attached.")
    if len(found) > 1:
        choices = (f"{where} (“{_start_of(db, ids)}”)" for where, ids in found.items())
        raise InputError(
            f"{name!r} could be {' or '.join(choices)}. Give its path, or its message's id."
        )
    return next(iter(found.values()))


def _attached(db: Connection, name: str) -> dict[str, list[int]]:
    """The passages of each attachment with that name, by where it is."""
    is_named = (items.c.kind == "document", name == FILE_NAME)
    query = select(sources.c.source_id, items.c.id).join(sources, sources.c.item_id == items.c.id)
    found = defaultdict(list)
    for message_id, item_id in db.execute(query.where(*is_named, sources.c.derived)):
        found[f"attached to message {message_id}"].append(item_id)
    return found


def _start_of(db: Connection, ids: list[int]) -> str:
    texts = (item.text for _, item in sorted(load_items(db, ids).items()))
    return one_line(next(filter(None, texts), "…"), _GLIMPSE_CHARS)
