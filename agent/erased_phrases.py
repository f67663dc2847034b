"""Lets a running server recognise the phrases that any process has erased, without having them.

A browser's drafts are out of an erasure's reach. So the erasure leaves a salted hash of its phrase
in a folder that exists only while a server runs, and the server takes that into its memory.
"""

import hashlib
import re
import secrets
import shutil
import threading
from contextlib import suppress
from dataclasses import dataclass

from ..config.paths import Home
from ..record.items import BLANK

_FOLDER = "erased-phrases"
_INSIDE_A_WORD = re.compile(r"(?<=[a-zA-Z0-9])[a-zA-Z0-9]")


@dataclass(frozen=True)
class _Mark:
    erasures_before: int
    length: int
    salt: str
    digest: str


def leave_mark(home: Home, phrase: str, erasures_before: int) -> None:
    salt = secrets.token_hex(8)
    name = f"{erasures_before} {len(phrase)} {salt} {_digest(salt, phrase)}"
    with suppress(OSError):  # No server is running.
        (home.root / _FOLDER / name).touch(0o600)


class ErasedPhrases:
    """The marks of the phrases that were erased since this was made."""

    def __init__(self, home: Home) -> None:
        self._folder, self._lock = home.root / _FOLDER, threading.Lock()
        self._marks: list[_Mark] = []
        self._folder.mkdir(0o700, exist_ok=True)

    def collect(self) -> None:
        with self._lock:
            for path in self._folder.glob("* * * *"):
                before, length, salt, digest = path.name.split()
                self._marks.append(_Mark(int(before), int(length), salt, digest))
                path.unlink(missing_ok=True)

    def without(self, text: str, since: int) -> str:
        """The text with a blank for each phrase that went after so many erasures."""
        self.collect()
        for mark in (each for each in self._marks if each.erasures_before >= since):
            for start in reversed(range(len(text) - mark.length + 1)):
                end = start + mark.length
                if _INSIDE_A_WORD.match(text, start) or _INSIDE_A_WORD.match(text, end):
                    continue
                if _digest(mark.salt, text[start:end]) == mark.digest:
                    text = text[:start] + BLANK + text[end:]
        return text

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def _digest(salt: str, phrase: str) -> str:
    return hashlib.sha256(f"{salt}{phrase.casefold()}".encode(errors="replace")).hexdigest()[:32]
