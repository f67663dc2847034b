"""Lets a running server recognise the phrases that any process has erased, without having them.

A browser's drafts are out of an erasure's reach. So the erasure leaves a hash of its phrase for the
server. A PIN could be guessed from that, so it is encrypted to a key that only the server's memory
holds.
"""

import hashlib
import re
import shutil
import struct
import threading
from contextlib import suppress
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from ..config.paths import Home
from ..record.items import BLANK

_FOLDER, _PUBLIC_KEY = "erased-phrases", "public-key"
_INSIDE_A_WORD = re.compile(r"(?<=[a-zA-Z0-9])[a-zA-Z0-9]")
_PACKED = struct.Struct("<II12s")
_NONCE = bytes(12)  # Each mark has a key of its own.


class _Mark(NamedTuple):
    erasures_before: int
    length: int
    digest: bytes


def leave_mark(home: Home, phrase: str, erasures_before: int) -> None:
    folder, own = home.root / _FOLDER, X25519PrivateKey.generate()
    mark = _PACKED.pack(erasures_before, len(phrase), _digest(phrase))
    with suppress(OSError, ValueError):  # No server is running.
        sealed = _cipher(own, (folder / _PUBLIC_KEY).read_bytes()).encrypt(_NONCE, mark, None)
        # All of it is in the name, so that it cannot be read half written.
        (folder / f"{own.public_key().public_bytes_raw().hex()} {sealed.hex()}").touch(0o600)


class ErasedPhrases:
    """The marks of the phrases that were erased since this was made."""

    def __init__(self, home: Home) -> None:
        self._folder, self._lock = home.root / _FOLDER, threading.Lock()
        self._marks: list[_Mark] = []
        self._key = X25519PrivateKey.generate()
        self._folder.mkdir(0o700, exist_ok=True)
        (self._folder / _PUBLIC_KEY).write_bytes(self._key.public_key().public_bytes_raw())

    def collect(self) -> None:
        with self._lock:
            for path in self._folder.glob("* *"):
                with suppress(InvalidTag, ValueError):  # It was left for a server that crashed.
                    sender, sealed = map(bytes.fromhex, path.name.split())
                    mark = _cipher(self._key, sender).decrypt(_NONCE, sealed, None)
                    self._marks.append(_Mark(*_PACKED.unpack(mark)))
                path.unlink(missing_ok=True)

    def without(self, text: str, since: int) -> str:
        """The text with a blank for each phrase that went after so many erasures."""
        self.collect()
        for mark in (each for each in self._marks if each.erasures_before >= since):
            for start in reversed(range(len(text) - mark.length + 1)):
                end = start + mark.length
                if _INSIDE_A_WORD.match(text, start) or _INSIDE_A_WORD.match(text, end):
                    continue
                if _digest(text[start:end]) == mark.digest:
                    text = text[:start] + BLANK + text[end:]
        return text

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def _cipher(own: X25519PrivateKey, other: bytes) -> ChaCha20Poly1305:
    shared = own.exchange(X25519PublicKey.from_public_bytes(other))
    return ChaCha20Poly1305(hashlib.sha256(shared).digest())


def _digest(phrase: str) -> bytes:
    return hashlib.sha256(phrase.casefold().encode(errors="replace")).digest()[:12]
