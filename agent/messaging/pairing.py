"""Whom a channel serves: the ids in the settings, and those that sent a pairing code."""

import hmac
import json
import secrets
import time
from collections.abc import Sequence

from ...record.database import Record, get_property, set_property

CODE_MINUTES = 30
_CODE_LETTERS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"
_CODE_LENGTH = 10
PAIRED, CODE = "_paired", "_code"
"""How the names of a channel's properties end."""


class Owners:
    """The users of one channel who have the owner's rights."""

    def __init__(self, record: Record, channel: str, configured: Sequence[str]) -> None:
        self._record, self._configured = record, configured
        self._paired, self._code = channel + PAIRED, channel + CODE

    def all(self) -> list[str]:
        with self._record.read() as db:
            paired = json.loads(get_property(db, self._paired) or "[]")
        return list(dict.fromkeys([*self._configured, *paired]))

    def new_code(self) -> str:
        """Make a one-time code, which replaces any earlier one."""
        code = "".join(secrets.choice(_CODE_LETTERS) for _ in range(_CODE_LENGTH))
        kept = f"{self._hash(code)} {time.time() + CODE_MINUTES * 60}"
        with self._record.write() as db:
            set_property(db, self._code, kept)
        return code

    def pair(self, user_id: str, code: str) -> bool:
        """Make this user an owner if the code is right, and spend it."""
        given = self._hash(code)
        with self._record.write() as db:
            wanted, _, until = get_property(db, self._code).partition(" ")
            if not hmac.compare_digest(given, wanted) or float(until) < time.time():
                return False
            paired = json.loads(get_property(db, self._paired) or "[]")
            set_property(db, self._paired, json.dumps([*paired, user_id]))
            set_property(db, self._code, "")
        return True

    def unpair(self) -> None:
        with self._record.write() as db:
            set_property(db, self._paired, "")
            set_property(db, self._code, "")

    def _hash(self, code: str) -> str:
        return self._record.keyed_hash("pairing", code.upper()).hex()
