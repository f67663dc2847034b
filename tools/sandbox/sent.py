"""Copies of the workspace files that went out with replies, in a folder for each turn."""

import secrets
import shutil
from collections.abc import Callable, Collection
from pathlib import Path

from ...record.database import Record
from ...record.items import load_items
from ...record.runs import ledger
from .workspace import Workspace

SENT_BYTES = 50_000_000
_COPIES = "[0-9]*/*/*"


def keep_copy(workspace: Workspace, path: str, sent: Path, run_id: int) -> Path:
    """The file is read later, by when the sandbox could have put a link in its place."""
    data = workspace.read_bytes(path, SENT_BYTES)
    copy = sent / str(run_id) / secrets.token_hex(4) / Path(workspace.relative(path)).name
    copy.parent.mkdir(parents=True)
    copy.write_bytes(data)
    return copy


def copies_holding(sent: Path, holds: Callable[[str], bool]) -> dict[str, str]:
    """For each copy that holds it in its name or its text, a key and a line to show."""
    return {
        _key(copy): f"the file {copy.name}, which was sent with a reply"
        for copy in sent.glob(_COPIES)
        if holds(f"{copy.name}\n{copy.read_text(encoding='utf-8', errors='ignore')}")
    }


def drop_copies(sent: Path, keys: Collection[str]) -> None:
    for copy in list(sent.glob(_COPIES)):
        if _key(copy) in keys:
            shutil.rmtree(copy.parent)


def drop_erased(sent: Path, record: Record) -> None:
    """Remove the copies of each turn whose message or reply has been erased."""
    for folder in sent.glob("[0-9]*"):
        with record.read() as db:
            run = ledger.find(db, int(folder.name))
            ids = [run.id, run.reply_id or run.id] if run else []
            texts = [item.text for item in load_items(db, ids).values()]
        if not run or None in texts:
            shutil.rmtree(folder)


def _key(copy: Path) -> str:
    return f"sent:{copy.parent.name}"
