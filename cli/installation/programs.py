"""Runs the programs that look after an installation: git, installers and service managers."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from ...config.errors import EverthreadError

Command = list[str]

AS_MODULE = ["-P", "-m", "everthread.cli"]
EVERTHREAD = [sys.executable, *AS_MODULE]

_LINES_SHOWN = 12


def run(command: Command, what: str = "", **options: Any) -> str:
    """The command's output. If it fails, the error names `what` and has its last lines."""
    what = what or Path(command[0]).name
    try:
        ended = subprocess.run(
            command, capture_output=True, encoding="utf-8", errors="replace", **options
        )
    except OSError as error:
        raise EverthreadError(f"{command[0]} could not be run: {error.strerror}.") from error
    if ended.returncode:
        said = (ended.stderr.strip() or ended.stdout.strip()).splitlines()[-_LINES_SHOWN:]
        raise EverthreadError("\n".join([f"{what} failed:", *(f"  {line}" for line in said)]))
    return ended.stdout


def output_of(command: Command) -> str | None:
    """The command's output, or None if it fails."""
    try:
        return run(command)
    except EverthreadError:
        return None
