"""The line format in which the observer and reflector answer, and what makes an answer valid."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

from ...config.errors import InvalidOutput
from ...models.chat import Answer

_ENTRY = re.compile(
    r"\W{0,8}(?P<priority>high|medium|low)[*_\] ]*\|(?P<cites>[^|]*)\|"
    r"(?:(?P<date>[^|]{0,40})\|)?(?P<text>.+)",
    re.IGNORECASE,
)
_DETAIL = re.compile(r"\s*[-*•]\s+(.+)")
_NUMBERS = re.compile(r"(\d{1,6})(?:\s*[-–]\s*#?(\d{1,6}))?")
_DATE = re.compile(r"\d{4}(-\d\d){0,2}")


@dataclass
class Entry:
    """One entry of the log, as an observer or a reflector writes it."""

    priority: str
    cites: list[int]
    """Indexes, from 0, into the texts that the model was shown."""
    refers_to: str | None
    """The day, month or year it is about, if that is not when it was said."""
    lines: list[str] = field(default_factory=list)
    """The statement, then its details."""

    @property
    def text(self) -> str:
        return "\n- ".join(self.lines)


def read_entries(answer: Answer, shown: Sequence[str], instructions: str) -> list[Entry]:
    """The entries of an answer about the numbered texts `shown`. Raises InvalidOutput."""
    if answer.truncated:
        raise InvalidOutput("The answer was cut off at the model's length limit.")
    entries = _parse(answer.text, len(shown))
    if not entries:
        raise InvalidOutput("The answer holds no entries.")
    if any(not entry.cites for entry in entries):
        raise InvalidOutput("An entry cites nothing that the model was shown.")
    if any(entry.lines[0] in instructions and len(entry.lines[0]) > 20 for entry in entries):
        raise InvalidOutput("The answer repeats the instructions.")
    counts = Counter(line.casefold() for entry in entries for line in entry.lines)
    if len(counts) * 2 <= counts.total() > 2:
        raise InvalidOutput("The answer repeats itself.")
    return list({(entry.text, *entry.cites): entry for entry in entries}.values())


def _parse(text: str, shown: int) -> list[Entry]:
    entries: list[Entry] = []
    for line in text.rpartition("</think>")[2].splitlines():
        if match := _ENTRY.fullmatch(line.strip()):
            cites = {
                number - 1
                for first, last in _NUMBERS.findall(match["cites"])
                for number in range(max(int(first), 1), min(int(last or first), shown) + 1)
            }
            refers_to = _valid_date((match["date"] or "").strip())
            entries.append(
                Entry(match["priority"].lower(), sorted(cites), refers_to, [match["text"].strip()])
            )
        elif entries and (detail := _DETAIL.fullmatch(line)):
            entries[-1].lines.append(detail[1].strip())
    return [entry for entry in entries if entry.lines[0]]


def _valid_date(text: str) -> str | None:
    try:
        return text if _DATE.fullmatch(text) and date.fromisoformat(f"{text}-01-01"[:10]) else None
    except ValueError:
        return None
