"""The date that a note states of itself, since copying a file changes the disk's."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from ..importers.base import ImportOptions
from ..importers.times import parse_time

_HEAD_CHARS = 5_000
_FRONT_MATTER = re.compile(r"(---|\+\+\+)\n(.*?)\n\1", re.DOTALL)
_DAILY_NOTE = re.compile(r"\d{4}[-_]\d\d[-_]\d\d(?!\d)")
_DAY_FIRST = {"dmy": True, "mdy": False}


def _property(names: str) -> re.Pattern[str]:
    """A line that gives a property, in YAML, TOML, Notion's Markdown or its HTML table."""
    return re.compile(rf"""^[ *-]*(?:{names})\** *[:=|]+\** *["'@]?([^"'\n→]+)""", re.I | re.M)


_DATE = _property("date")
_CREATED = _property(r"(?:date[ _-]?)?creat(?:ed|ion)(?:[ _-]?(?:time|date|at|on))?")


def stated_date(name: str, text: str, options: ImportOptions) -> datetime | None:
    """The date in a note's front matter, in the properties under its title, or in its name."""
    head = text[:_HEAD_CHARS]
    front = match[2] if (match := _FRONT_MATTER.match(head)) else ""
    top = "\n".join(head.split("\n\n")[:3])
    in_name = [each.replace("_", "-") for each in _DAILY_NOTE.findall(name)]
    certain = [*_DATE.findall(front), *_CREATED.findall(front), *_CREATED.findall(top), *in_name]
    for stated in [*certain, *_DATE.findall(top)]:
        with suppress(ValueError):
            time = parse_time(
                stated.strip(), options.zone, _DAY_FIRST.get(options.date_order or "")
            )
            # A date to come is that of what the note announces.
            if stated in certain or time <= datetime.now(UTC):
                return time
    return None
