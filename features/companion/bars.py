"""Carries an erasure over to the captures that a desktop has made and not sent yet."""

import base64
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import Self

from pydantic import AwareDatetime, BaseModel

from ...memory.erasure.plans import Target
from ...memory.index.terms import folded
from ...record.database import Record
from ...record.items import BLANK
from .protocol import Capture

_KEY = "desktop:not-yet-sent"
_SLACK = timedelta(minutes=1)  # For the desktop's clock, and a window that is still open.


class HashedText(BaseModel):
    """Finds a text without holding it. Only letters and digits count, as OCR loses the rest."""

    length: int
    digest: str

    @classmethod
    def of(cls, record: Record, text: str) -> Self:
        return cls(length=len(_letters(text)), digest=record.keyed_hash(_letters(text)).hex())

    def holders(self, record: Record, lines: list[str]) -> set[int]:
        """The numbers of the lines that hold it, or a part of it that runs on in the next."""
        letters = [_letters(line) for line in lines]
        whole, ends = "".join(letters), list(accumulate(map(len, letters)))
        return {
            number
            for at in range(len(whole) - self.length + 1 if self.length else 0)
            if record.keyed_hash(whole[at : at + self.length]).hex() == self.digest
            for number, end in enumerate(ends)
            if at < end and end - len(letters[number]) < at + self.length
        }


class Bar(BaseModel):
    """What one erasure takes from the captures that were made before it."""

    made: AwareDatetime | None = None
    phrase: HashedText | None = None
    takes_whole: bool = False
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    app: HashedText | None = None

    @classmethod
    def of(cls, record: Record, target: Target) -> Self:
        bar = cls(phrase=HashedText.of(record, target.matching) if target.matching else None)
        if chosen := target.captures:
            bar.takes_whole, bar.since, bar.until = True, chosen.since, chosen.until
            bar.app = HashedText.of(record, chosen.app) if chosen.app else None
        return bar

    @property
    def key(self) -> str:
        """Its form among an erasure's copies."""
        return _KEY + base64.urlsafe_b64encode(self.model_dump_json().encode()).decode()

    @classmethod
    def among(cls, keys: Iterable[str]) -> Iterator[Self]:
        """Those that the keys stand for, dated now."""
        for key in keys:
            if key.startswith(_KEY):
                bar = cls.model_validate_json(base64.urlsafe_b64decode(key.removeprefix(_KEY)))
                yield bar.model_copy(update={"made": datetime.now(UTC)})

    def applied(self, record: Record, capture: Capture) -> Capture:
        """What is left of a capture, whose speech must be text by now."""
        if self.made and capture.time > self.made + _SLACK:
            return capture
        if self._takes(record, capture):
            return capture.model_copy(update={"text": ""})
        if not self.phrase:
            return capture
        lines = [capture.app, capture.title, *capture.text.split("\n")]
        going = self.phrase.holders(record, lines)
        app, title, *text = (BLANK if at in going else line for at, line in enumerate(lines))
        return capture.model_copy(update={"app": app, "title": title, "text": "\n".join(text)})

    def _takes(self, record: Record, capture: Capture) -> bool:
        is_during = (self.since or capture.time) <= capture.time <= (self.until or capture.time)
        is_there = not self.app or bool(self.app.holders(record, [capture.place]))
        return self.takes_whole and is_during and is_there


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, folded(text)))
