"""The errors for a record that is damaged or gone. Each says how to get it back."""

import shlex
from pathlib import Path

from ..config.errors import StorageError, one_line
from ..config.paths import Home


class RecordDamaged(StorageError):
    """The record is damaged, empty or missing, in a home that had one."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause


def damaged(path: Path, cause: object) -> RecordDamaged:
    cause = one_line(cause, 80).rstrip(".")
    return RecordDamaged(f"{path} is damaged ({cause}). {_remedy(Home.at(path.parent))}", cause)


def lost(home: Home, name: object) -> RecordDamaged:
    return RecordDamaged(
        f"{name} is missing or empty, though this home had a memory. {_remedy(home)} "
        "To start with an empty memory, use another home folder."
    )


def restore_command(home: Home) -> str:
    agent = f" --agent {shlex.quote(home.root.name)}" if home.parent else ""
    return f"everthread{agent} backup restore"


def _remedy(home: Home) -> str:
    command = restore_command(home)
    if any(home.backups.glob("[0-9]*")):
        return f"`{command}` puts the newest sound backup in its place."
    return f"This home has no backup. If you have a copy, run `{command} FOLDER`."
