"""Finds the stretch of time that a question asks about, in English, Russian or Chinese.

General date parsers see dates in "we", "may" and "sat", so this reads a closed set of phrases.
"""

import re
from collections.abc import Callable
from datetime import datetime, timedelta

from dateutil.relativedelta import relativedelta

Period = tuple[datetime, datetime]

_MONTHS = [
    "jan(?:uary)?|январ[ьяе]",
    "feb(?:ruary)?|феврал[ьяе]",
    "mar(?:ch)?|март[ае]?",
    "apr(?:il)?|апрел[ьяе]",
    "may|ма[йяе]",
    "june?|июн[ьяе]",
    "july?|июл[ьяе]",
    "aug(?:ust)?|август[ае]?",
    "sep(?:t|tember)?|сентябр[ьяе]",
    "oct(?:ober)?|октябр[ьяе]",
    "nov(?:ember)?|ноябр[ьяе]",
    "dec(?:ember)?|декабр[ьяе]",
]
_WEEKDAYS = [
    "monday|понедельник",
    "tuesday|вторник",
    "wednesday|среду",
    "thursday|четверг",
    "friday|пятницу",
    "saturday|субботу",
    "sunday|воскресенье",
]
_SEASONS = [
    "spring|весной|春天",
    "summer|летом|夏天",
    "autumn|fall|осенью|秋天",
    "winter|зимой|冬天",
]
_UNITS = {
    "days": "days?|день|дня|дней|天",
    "weeks": "weeks?|weekend|недел[юиье]|выходных|周|星期",
    "months": "months?|месяц(?:а|ев|е)?|月",
    "years": "years?|год[ау]?|лет|年",
}
_COUNTS = [
    "an?|one|один|одну|一",
    "two|a couple of|две|два|пару|两",
    "three|a few|три|несколько|三",
    "four|четыре|四",
    "five|пять|五",
    "six|шесть|六",
]
_DAYS_BACK = {
    "the day before yesterday|позавчера|前天": 2,
    "yesterday|last night|вчера|昨天|昨晚": 1,
    "the day after tomorrow|послезавтра|后天": -2,
    "tomorrow|завтра|明天": -1,
    "today|tonight|this morning|сегодня|今天": 0,
}
_PARTS = {
    "MONTH": f"(?P<month>{'|'.join(_MONTHS)})",
    "WEEKDAY": f"(?P<weekday>{'|'.join(_WEEKDAYS)})",
    "SEASON": f"(?P<season>{'|'.join(_SEASONS)})",
    "UNIT": f"(?P<unit>{'|'.join(_UNITS.values())})",
    "COUNT": rf"(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)})",
    "YEAR": r"(?P<year>(?:19|20)\d\d)",
    "DATE": r"(?P<day>\d\d?)(?:st|nd|rd|th|-?го)?",
    "LAST": "(?P<last>last|прошл(?:ой|ом|ый|ую|ое|ым|ых))",
}


def period_asked(text: str, now: datetime) -> Period | None:
    """The period, as [start, end) in the zone of `now`."""
    text = text.casefold()
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    for pattern, reader in _PHRASES:
        if match := pattern.search(text):
            try:
                return reader({k: v for k, v in match.groupdict().items() if v}, today)
            except (ValueError, OverflowError):  # Such as the 31st of June.
                continue
    return None


def _index(word: str, choices: list[str]) -> int:
    return next(index for index, choice in enumerate(choices) if re.fullmatch(choice, word))


def _calendar(found: dict[str, str], today: datetime) -> Period:
    month = found.get("month", "1")
    start = today.replace(
        year=int(found.get("year", today.year)),
        month=int(month) if month.isdigit() else _index(month, _MONTHS) + 1,
        day=int(found.get("day", 1)),
    )
    length = "days" if "day" in found else "months" if "month" in found else "years"
    if "year" not in found and (start > today or ("last" in found and start.month == today.month)):
        start -= _step("years", 1)
    return start, start + _step(length, 1)


def _season(found: dict[str, str], today: datetime) -> Period:
    month = 3 * (_index(found["season"], _SEASONS) + 1)
    start = today.replace(year=int(found.get("year", today.year)), month=month, day=1)
    while "year" not in found and start + _step("months", 3 if "last" in found else 0) > today:
        start -= _step("years", 1)
    return start, start + _step("months", 3)


def _weekday(found: dict[str, str], today: datetime) -> Period:
    back = (today.weekday() - _index(found["weekday"], _WEEKDAYS)) % 7 or 7
    return today - timedelta(back), today - timedelta(back - 1)


def _relative(found: dict[str, str], today: datetime) -> Period:
    unit = list(_UNITS)[_index(found["unit"], list(_UNITS.values()))]
    count = found.get("count", "0" if "this" in found else "1")
    back = int(count) if count.isdigit() else _index(count, _COUNTS) + 1
    if "next" in found:
        back = -back
    if "within" in found:
        return today - _step(unit, back), today + timedelta(1)
    current = {
        "days": today,
        "weeks": today - timedelta(today.weekday()),
        "months": today.replace(day=1),
        "years": today.replace(month=1, day=1),
    }[unit]
    return current - _step(unit, back), current - _step(unit, back - 1)


def _days_back(first: int, last: int) -> Callable[[dict[str, str], datetime], Period]:
    return lambda _, today: (today - timedelta(first), today - timedelta(last - 1))


def _step(unit: str, count: int) -> relativedelta:
    return relativedelta(**{unit: count})  # pyright: ignore[reportArgumentType]


def _phrase(template: str) -> re.Pattern[str]:
    filled = re.sub("|".join(_PARTS), lambda name: _PARTS[name[0]], template)
    # Word boundaries that also hold next to Chinese, which has no spaces.
    edge = "[a-zа-яё0-9]"
    return re.compile(f"(?:(?<!{edge})|(?!{edge}))(?:{filled})(?:(?!{edge})|(?<!{edge}))")


_PHRASES = [
    (_phrase(template), reader)
    for template, reader in [
        (r"YEAR-(?P<month>\d\d)(?:-(?P<day>\d\d))?", _calendar),
        (r"(?P<day>\d\d?)\.(?P<month>\d\d)\.YEAR", _calendar),
        (r"(?:YEAR年)?(?P<month>\d\d?)月(?:(?P<day>\d\d?)[日号])?", _calendar),
        (r"DATE (?:of )?MONTH(?! (?:be|not|have)\b)(?:,? ?YEAR)?", _calendar),
        (r"MONTH\.? (?:the )?DATE(?:,? ?YEAR)?", _calendar),
        (r"MONTH,? (?:of )?YEAR", _calendar),
        (r"(?:in|during|this|early|late|mid|end of|в|начале|конце|LAST) MONTH", _calendar),
        (r"SEASON,? (?:of )?YEAR", _season),
        (r"(?:this|in the|in|during the|over the|этой|этим|LAST) SEASON", _season),
        (r"(?P<last>去年)?(?P<season>весной|летом|осенью|зимой|[春夏秋冬]天)", _season),
        (r"(?:in|during|в) YEAR", _calendar),
        (r"YEAR年", _calendar),
        *((words, _days_back(back, back)) for words, back in _DAYS_BACK.items()),
        (r"(?:on|last|во?|прошл(?:ый|ую|ое)) WEEKDAY", _weekday),
        (r"(?P<within>the (?:last|past)|последн(?:ие|юю|ий)) (?:COUNT )?UNIT", _relative),
        (r"(?:COUNT ?个?)?UNIT(?: ago| назад|前)", _relative),
        (r"(?:LAST |上个?|去)UNIT", _relative),
        (r"(?P<next>next |следующ(?:ей|ем|их) |下个?|明)UNIT", _relative),
        (r"(?P<this>this |эт(?:ой|ом|их) |这个?|本|今)UNIT", _relative),
        (r"recently|lately|недавно|на днях|最近", _days_back(14, 0)),
    ]
]
