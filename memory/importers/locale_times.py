"""Reads dates and clocks as any region writes them, by the Unicode CLDR's data."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from .base import DateOrder
from .times import AmbiguousDate

if TYPE_CHECKING:
    from babel import Locale

_ORDERS: dict[DateOrder, str] = {"dmy": "day", "mdy": "month", "ymd": "year"}
_PATTERN_FIELDS = re.compile(r"'([^']*)'|([^'A-Za-z{}\d]+)")
_BUDDHIST_ERA = 543
_PERSIAN_YEARS, _HIJRI_YEARS = range(1379, 1420), range(1420, 1480)


def letters(text: str) -> str:
    """The text's letters in lower case, so that "p. m." is "pm"."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return "".join(each for each in text if unicodedata.category(each)[0] in "LM")


def read_clock(clock: str, before: str = "", after: str = "") -> time:
    """A time of day with the words around it, as in 2:30 PM or 下午2:30. Raises ValueError."""
    hour, minute, second = [*map(int, re.findall(r"\d+", clock)), 0][:3]
    if hour <= 12 and (first := _first_hour(before, after)) is not None:
        hour = (first + (hour - first) % 12) % 24
    return time(hour, minute, second)


@lru_cache(maxsize=256)
def _first_hour(before: str, after: str) -> int | None:
    """The first of the twelve hours that the words may mean. None if they only join."""
    words, joining = [word for word in (letters(after), letters(before)) if word], set()
    for each in map(_clock_words, _locale_names() if words else ()):
        for word in set(words) - joining:
            rests = [word.removeprefix(start) for start in each.joining if word.startswith(start)]
            if found := next((x for x in (word, *rests) if x in each.first_hours), None):
                return each.first_hours[found]
            if word in each.joining or each.joining.intersection(rests):
                joining.add(word)
        if joining.issuperset(words):
            return None
    if words:
        unknown = next(x for x in (after, before) if letters(x) and letters(x) not in joining)
        raise ValueError(f"{unknown.strip()!r} is unknown. Export it with a 24-hour clock")
    return None


@dataclass(frozen=True)
class _ClockWords:
    """What one locale writes beside a clock."""

    first_hours: Mapping[str, int]
    """Each part of the day, with the first of the twelve hours that it may mean."""
    joining: frozenset[str]
    """Words that say nothing of the hour, such as "at" and "o'clock"."""


@cache
def _clock_words(name: str) -> _ClockWords:
    locale, first_hours = _locale(name), {}
    for context in ("stand-alone", "format"):
        for width in ("narrow", "wide", "abbreviated"):
            names = locale.day_periods[context][width]
            # One word may name several parts: a half of the day counts most, and night least.
            for period in sorted(names, key=lambda x: (x in ("am", "pm"), "night" not in x)):
                word, first = letters(names[period]), _first_hour_of(locale, period)
                if first is not None and (len(word) > 1 or width != "narrow"):
                    first_hours[word] = first
    patterns = [
        locale.date_formats["short"],
        *locale.time_formats.values(),
        *locale.datetime_formats.values(),
        *(locale.datetime_skeletons.get(each, "") for each in ("yMd", "Hm", "H", "hm")),
    ]
    found = (letters("".join(x)) for each in patterns for x in _PATTERN_FIELDS.findall(str(each)))
    return _ClockWords(first_hours, frozenset(filter(None, found)))


def _first_hour_of(locale: "Locale", period: str) -> int | None:
    if period in (fixed := {"am": 0, "pm": 12, "noon": 6, "midnight": 18}):
        return fixed[period]
    for rule in locale.day_period_rules.get(None, {}).get(period, ()):
        start, end = rule["from"] // 3600, rule["before"] // 3600
        is_midday = period == "afternoon1" and end <= 13
        if end < start or start < 12 < end or period.startswith("night") or is_midday:
            return (start + (end - start) % 24 // 2 - 6) % 24
        return 0 if start < 12 else 12
    return None


def _locale(name: str) -> "Locale":
    from babel import Locale

    return Locale.parse(name)


def _locale_names() -> Iterator[str]:
    """The locales of official languages, the most spoken first, since each takes time to load."""
    yield "en"
    yield from _official_locales()


@cache
def _official_locales() -> list[str]:
    from babel.core import get_global
    from babel.localedata import exists

    countries = Counter[str]()
    regional = []
    for country, languages in get_global("territory_languages").items():
        for language, about in languages.items():
            if about["official_status"]:
                countries[language] += 1
                regional.append(f"{language}_{country}")
    return list(filter(exists, [*(name for name, _ in countries.most_common()), *regional]))


@lru_cache(maxsize=64)
def month_named(text: str) -> int | None:
    """The month that one of the text's words names, in any language."""
    words = set(map(letters, text.split())) - {""}
    for name in _locale_names():
        locale = _locale(name)
        months = {
            letters(word.split()[-1]): number
            for width in ("abbreviated", "wide")
            for number, word in locale.months["format"][width].items()
        }
        if found := words.intersection(months):
            return months[min(found)]
    return None


def order_of(written: Mapping[str, int], stated: DateOrder | None) -> DateOrder:
    """The order of day, month and year that fits the first date, and the most of the others.

    `written` says how often each date occurs.
    """
    first = next(iter(written))
    readings: dict[DateOrder, dict[str, date]] = {
        order: _read_all(written, order) for order in _ORDERS if read_date(first, order)
    }
    if not readings:
        raise ValueError(f"{first!r} is not a date")
    if all("." in each for each in written) and "dmy" in readings:
        readings.pop("mdy", None)  # No region puts the month first between dots.
    # 15/03/24 fits a year-first order too, but then the next day comes a year later.
    if len(readings) > 1 and "ymd" in readings and stated != "ymd":
        spans = {order: max(each.values()) - min(each.values()) for order, each in readings.items()}
        if spans.pop("ymd") >= min(spans.values()):
            del readings["ymd"]
    fits = {order: sum(written[x] for x in each) for order, each in readings.items()}
    best: dict[DateOrder, dict[str, date]] = {
        order: each for order, each in readings.items() if fits[order] == max(fits.values())
    }
    if stated and stated in best:
        return stated
    one, *others = best.values()
    for each in written:
        if any(other.get(each) != one.get(each) for other in others):
            ways = " or ".join(f"the {_ORDERS[order]} ({order})" for order in best)
            raise AmbiguousDate(f"a date like {each} could start with {ways}")
    return next(iter(best))


def _read_all(written: Mapping[str, int], order: DateOrder) -> dict[str, date]:
    return {each: found for each in written if (found := read_date(each, order))}


def read_date(written: str, order: DateOrder) -> date | None:
    """A date of this century. Its year shows which calendar it is in."""
    fields = dict(zip(order, re.findall(r"\d+", written), strict=True))
    year, month, day = (int(fields[each]) for each in "ymd")
    if len(fields["y"]) == 2:
        # A year long to come is one of the Buddhist era, by which Thai phones count.
        year += 2500 if 42 < year <= datetime.now(UTC).year - 1956 else 2000
    try:
        if year in _PERSIAN_YEARS:
            import jdatetime

            return jdatetime.date(year, month, day).togregorian()
        if year in _HIJRI_YEARS:
            from hijridate import Hijri

            return date(*Hijri(year, month, day).to_gregorian().datetuple())
        found = date(year - _BUDDHIST_ERA if year > 2500 else year, month, day)
    except (ValueError, OverflowError):
        return None
    return found if 2000 <= found.year < 2100 else None
