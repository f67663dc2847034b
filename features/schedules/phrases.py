"""Reads times and repeats as people say them: "next monday 9am", "Jan 5 3pm", "weekdays at 8"."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from ...config.errors import InputError
from ...memory.importers.times import AmbiguousDate, parse_time

WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")

_TIME_OF_A_BARE_DATE = time(9)
_DAY, _WEEK = timedelta(days=1), timedelta(weeks=1)
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_SPAN = (
    r"(\d{1,4}) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?) ?"
)
_SPANS = re.compile(f"(?:{_SPAN}){{1,5}}")
_HOURS = {"morning": 9, "noon": 12, "midday": 12, "afternoon": 15, "evening": 18, "night": 20}
_PART_OF_DAY = re.compile(rf"\b(?:at |in the |this )?({'|'.join(_HOURS)}|midnight)\b")
# A bare number is an hour only after "at", or by itself.
_CLOCK = re.compile(
    r"(?:\bat |(?<![\w:./+-])(?=\d+(?:[:.]\d\d)? ?(?:[ap]m\b|o'clock)|\d+:\d\d)|^(?=[\d.]+$))"
    r"(\d{1,2})(?:[:.](\d\d))?(?: ?([ap]m|o'clock))?(?![\w:.+-])"
)
_WEEKDAY = r"(sun|mon|tue|wed|thu|fri|sat)(?:day|sday|nesday|rs?|rsday|urday)?s?"
_HOUR_AFTER_A_DAY = re.compile(rf"\b(today|tomorrow|{_WEEKDAY}),? (?=\d\d?$)")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"({'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_NTH = r"(?:the )?(\d{1,2})(?:st|nd|rd|th)?"
_DAYS_AHEAD = {"yesterday": -1, "today": 0, "tomorrow": 1, "day after tomorrow": 2, "next week": 7}
_INTERVALS = {"hourly": "1h", "daily": "1d", "weekly": "1w", "fortnightly": "2w"}
_DAYS_OF_THE_WEEK = {"weekday": "mon-fri", "workday": "mon-fri", "weekend": "sat,sun"}
_REPEATS = re.compile(
    rf"(every|each|{'|'.join(_INTERVALS)}|monthly|yearly|(on )?[a-z]+days|(on )?weekends)\b"
)
OR_LAST = "-or-last"
"""After the 29th or 30th in a cron line: a February that lacks the day has its last instead."""
_LATE_DAYS = {29: f"29{OR_LAST}", 30: f"30{OR_LAST}", 31: "last"}


@dataclass(frozen=True)
class Repeat:
    """How often, in the terms that a schedule is kept in, and when first if that was said."""

    every: str = ""
    cron: str = ""
    first: datetime | None = None


def read_span(text: str) -> timedelta:
    text = re.sub(r"\ban? ", "1 ", text.replace("half an hour", "30m")).replace(" and ", " ")
    if not _SPANS.fullmatch(text):
        raise InputError(f"{text[:60]!r} is not a length of time like 20m, 2h, 1d or 1w.")
    parts = re.findall(_SPAN, text)
    return sum((timedelta(**{_UNITS[unit[0]]: int(count)}) for count, unit in parts), timedelta())


def read_moment(text: str, now: datetime, zone: tzinfo) -> datetime:
    """The time that is meant. Where the words leave a choice, it is the next such time."""
    clock, day = split_clock(text.lower())
    if delay := re.fullmatch(r"(?:in |\+)(.+)|(.+) from now", day):
        span = read_span(delay[1] or delay[2])
        if clock is None:
            return now.astimezone(UTC) + span
        return datetime.combine(now.astimezone(zone) + span, clock, zone)
    if days := days_meant(day, now.astimezone(zone).date()):
        if "midnight" in text.lower():  # Friday's midnight is at its end.
            days = [each + _DAY for each in days]
        moments = [datetime.combine(each, clock or _TIME_OF_A_BARE_DATE, zone) for each in days]
        return next((each for each in moments if each.astimezone(UTC) > now), moments[-1])
    try:
        moment = parse_time(text, zone)
    except AmbiguousDate as error:
        raise InputError(f"The time: {error}.") from None
    except ValueError:
        raise InputError(
            f"{text[:60]!r} is not a date or a time. "
            "Write 18:30, tomorrow 9am, next monday, Jan 5 3pm or in 2h."
        ) from None
    if moment.time() == time() and not re.search(r":|T\d|^\d{9}|am\b", text, re.IGNORECASE):
        moment = datetime.combine(moment, _TIME_OF_A_BARE_DATE, moment.tzinfo)
    return moment


def days_meant(text: str, today: date) -> list[date]:
    """The days that lower-case words with no year could mean, the nearest first."""
    if not (text := text.removeprefix("the ")):
        return [today, today + _DAY]
    if text in _DAYS_AHEAD:
        return [today + _DAY * _DAYS_AHEAD[text]]
    if named := re.fullmatch(rf"(this |next |last )?{_WEEKDAY}", text):
        first = today + _DAY * ((WEEKDAYS.index(named[2]) - today.isoweekday()) % 7)
        if named[1] == "last ":
            return [first - _WEEK]
        return [first + _WEEK] if (named[1], first) == ("next ", today) else [first, first + _WEEK]
    text = re.sub(rf"^{_WEEKDAY} ", "", text)
    if named := re.fullmatch(rf"{_MONTH} {_NTH}", text):
        month, day = named.groups()
    elif named := re.fullmatch(rf"{_NTH} (?:of )?{_MONTH}", text):
        day, month = named.groups()
    elif named := re.fullmatch(r"(?:the )?(\d{1,2})(?:st|nd|rd|th)", text):
        day, month = named[1], None
    else:
        return []
    found = []
    for year in range(today.year, today.year + 9):  # 29 February may be eight years away.
        for number in [_MONTHS.index(month) + 1] if month else range(1, 13):
            with suppress(ValueError):
                found.append(date(year, number, int(day)))
    # Today's date means today, even if the hour has passed.
    return [today] if month and today in found else [each for each in found if each >= today]


def is_repeat(text: str) -> bool:
    """Whether words that were given as a time say how often."""
    return bool(_REPEATS.match(text.lower()))


def read_repeat(text: str, at: str, now: datetime, zone: tzinfo) -> Repeat:
    """`at` is the first run, or only the time of day, which may also be in `text`."""
    if re.fullmatch(r"[\d*,/-]+ [\d*,/-]+ \S+ \S+ \S+", text):
        return Repeat(cron=text, first=read_moment(at, now, zone) if at else None)
    clock, words = split_clock(re.sub(r"^(every|each|once an?) ", "", text))
    words, _, day = words.partition(" on ")
    if re.fullmatch(_WEEKDAY, words):
        words, day = "week", words
    at_clock, at_day = split_clock(at.lower())
    clock = at_clock or clock
    if not (at_clock and at_day):
        at = f"{at_day or day} {f'{clock:%H:%M}' if clock else ''}".strip()
    first = read_moment(at, now, zone).astimezone(zone) if at else None
    shown = first or datetime.combine(now.astimezone(zone), _TIME_OF_A_BARE_DATE)
    if days := _cron_days(words, day, shown):
        return Repeat(cron=f"{shown.minute} {shown.hour} {days}", first=first)
    if first and re.fullmatch(_WEEKDAY, day):
        first += _DAY * ((WEEKDAYS.index(day[:3]) - first.isoweekday()) % 7)
    every = _INTERVALS.get(words) or re.sub(r"^other ", "2 ", words or "1d")
    if not _SPANS.fullmatch(every := f"1 {every}" if every.isalpha() else every):
        raise InputError(
            f"{text[:60]!r} is not a length of time or a repeat. "
            "Write daily, weekly, every monday, weekdays, monthly or every 2h."
        )
    return Repeat(every=every, first=first)


def repeat_in_words(every: str | None, cron: str | None) -> str:
    """Words that `read_repeat` reads as the same, given the next run."""
    if every:
        named = (word for word, span in _INTERVALS.items() if read_span(span) == read_span(every))
        return next(named, f"every {every}")
    for days, words in (
        (r"\* \* \*", "daily"),
        (r"\* \* (mon-fri|1-5)", "weekdays"),
        (r"\* \* sat,sun", "weekends"),
        (r"\* \* ([a-z,]+)", r"every \1"),
        (r"([1-9]|1\d|2[0-8]) \* \*", "monthly"),
        (rf"(29|30){OR_LAST} \* \*", r"monthly on the \1th"),
        (r"last \* \*", "monthly on the 31st"),
        (r"\d+ \d+ \*", "yearly"),
    ):
        if found := re.fullmatch(rf"\d+ \d+ {days}", cron or ""):
            return found.expand(words).replace(",", ", ")
    return cron or ""


def _cron_days(words: str, day: str, first: datetime) -> str:
    """The last three fields of a cron line, for a repeat that is no fixed length of time."""
    if named := _DAYS_OF_THE_WEEK.get(words.removesuffix("s")):
        return f"* * {named}"
    if re.fullmatch(rf"{_WEEKDAY}(?: (?:and )?{_WEEKDAY})+", words):
        return f"* * {','.join(each[:3] for each in words.split() if each != 'and')}"
    if words in ("year", "1 year", "yearly", "annually"):
        return f"{first.day} {first.month} *"
    if words not in ("month", "1 month", "monthly"):
        return ""
    named = re.fullmatch(r"(?:the )?(29|30|31)(?:th|st)?", day)
    number = int(named[1]) if named else first.day
    return f"{_LATE_DAYS.get(number, number)} * *"


def split_clock(text: str) -> tuple[time | None, str]:
    """The time of day in the text, if it has one, and the rest."""
    text = re.sub(r"([ap])\.m\.?", r"\1m", text).replace("tonight", "today night")
    part, text = _PART_OF_DAY.search(text), " ".join(_PART_OF_DAY.sub("", text).split())
    shown = time(_HOURS.get(part[1], 0)) if part else None
    if clock := _CLOCK.search(text := _HOUR_AFTER_A_DAY.sub(r"\1 at ", text)):
        hour, minute, half = int(clock[1]), int(clock[2] or 0), clock[3]
        if hour > 23 or minute > 59:
            raise InputError(f"{clock[0]!r} is not an hour and a minute of the day.")
        if half not in ("am", "pm") and shown and shown.hour > 12 and 0 < hour < 12:
            half = "pm"
        if half in ("am", "pm") and hour <= 12:
            hour = hour % 12 + (12 if half == "pm" else 0)
        shown, text = time(hour, minute), text.replace(clock[0], " ", 1)
    return shown, " ".join(text.replace(",", " ").split()).removeprefix("on ")
