"""Whom the bot serves: the ids in the settings, and those that sent a pairing code."""

import hmac
import json
import secrets
import time
from collections.abc import Sequence

from ...record.database import Record, get_property, set_property

CODE_MINUTES = 30
_CODE_LETTERS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"
_CODE_LENGTH = 10
PAIRED, CODE = "telegram_paired", "telegram_code"


class Owners:
    def __init__(self, record: Record, configured: Sequence[int]) -> None:
        self._record, self._configured = record, configured

    def all(self) -> list[int]:
        with self._record.read() as db:
            paired = json.loads(get_property(db, PAIRED) or "[]")
        return list(dict.fromkeys([*self._configured, *paired]))

    def new_code(self) -> str:
        """It replaces any earlier one."""
        code = "".join(secrets.choice(_CODE_LETTERS) for _ in range(_CODE_LENGTH))
        kept = f"{self._hash(code)} {time.time() + CODE_MINUTES * 60}"
        with self._record.write() as db:
            set_property(db, CODE, kept)
        return code

    def pair(self, user_id: int, code: str) -> bool:
        """Make this user an owner if the code is right, and spend it."""
        given = self._hash(code)
        with self._record.write() as db:
            wanted, _, until = get_property(db, CODE).partition(" ")
            if not hmac.compare_digest(given, wanted) or float(until) < time.time():
                return False
            paired = json.loads(get_property(db, PAIRED) or "[]")
            set_property(db, PAIRED, json.dumps([*paired, user_id]))
            set_property(db, CODE, "")
        return True

    def unpair(self) -> None:
        with self._record.write() as db:
            set_property(db, PAIRED, "")
            set_property(db, CODE, "")

    def _hash(self, code: str) -> str:
        return self._record.keyed_hash("pairing", code.upper()).hex()
