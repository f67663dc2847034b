"""Copies of the workspace files that went out with replies, in a folder for each turn."""

import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

from .workspace import Workspace

SENT_BYTES = 50_000_000


def keep_copy(workspace: Workspace, path: str, sent: Path, run_id: int) -> Path:
    """The file is read later, by when the sandbox could have put a link in its place."""
    data = workspace.read_bytes(path, SENT_BYTES)
    copy = sent / str(run_id) / secrets.token_hex(4) / Path(workspace.relative(path)).name
    copy.parent.mkdir(parents=True)
    copy.write_bytes(data)
    return copy


def erase_copies(sent: Path, run_ids: Iterable[int]) -> None:
    for folder in {sent / str(run_id) for run_id in run_ids} & set(sent.glob("*")):
        shutil.rmtree(folder)
