"""WhatsApp writes dates and times as the phone's region does, and does not say which that is."""

import re
from collections.abc import Collection
from datetime import date, time

from .choices import DateOrder
from .times import AmbiguousDate

DATE = r"\d{1,4}[./-] ?\d{1,2}[./-] ?\d{1,4}"
CLOCK = r"\d{1,2}(?:[:.]| h )\d\d(?:[:.]\d\d)?"

# Each part of the day, with the first of the twelve hours that it may mean.
_PARTS_OF_DAY = {
    **dict.fromkeys(["am", "vorm", "morgens", "fm", "ap", "öö", "ص", "дп", "오전", "午前"], 0),
    **dict.fromkeys(["上午", "凌晨", "清晨", "早上", "damadrugada", "damanhã", "pagi"], 0),
    **dict.fromkeys(["pm", "nachm", "abends", "em", "ip", "ös", "م", "пп", "오후", "午後"], 12),
    **dict.fromkeys(["下午", "傍晚", "晚上", "datarde", "danoite", "sore"], 12),
    **{"inthemorning": 0, "intheevening": 12, "mittags": 11, "中午": 11, "meiodia": 11},
    **{"intheafternoon": 12, "nachts": 18, "atnight": 18, "meianoite": 18},
}
_JOINING_WORDS = ("", "klo", "kl", "à", "às", "at", "um", "om", "uhr", "г", "в", "h")
_NAMES = {"dmy": "day", "mdy": "month", "ymd": "year"}


def read_clock(clock: str, *words: str) -> time:
    """`words` stand before and after it, as in 2:30 PM or 下午2:30."""
    hour, minute, second = [*map(int, re.findall(r"\d+", clock)), 0][:3]
    for word in words:
        if (letters := "".join(filter(str.isalpha, word.lower()))) in _PARTS_OF_DAY:
            first = _PARTS_OF_DAY[letters]
            hour = (first + (hour - first) % 12) % 24 if hour <= 12 else hour
        elif letters not in _JOINING_WORDS:
            raise ValueError(f"{word.strip()!r} is unknown. Export it with a 24-hour clock")
    return time(hour, minute, second)


def read_dates(written: Collection[str], stated: DateOrder | None) -> dict[str, date]:
    """All of a file's dates, in the one order that fits them all."""
    readings = {order: found for order in _NAMES if (found := _read_all(written, order))}
    if stated and stated in readings:
        return readings[stated]
    if not readings:
        odd = [each for each in written if not any(_read_all([each], way) for way in _NAMES)]
        raise ValueError(f"{odd[0]!r} is not a date" if odd else "day and month change places")
    if all("." in each for each in written) and "dmy" in readings:
        readings.pop("mdy", None)  # No region puts the month first between dots.
    # 15/03/24 fits a year-first order too, but then the next day comes a year later.
    if len(readings) > 1 and "ymd" in readings:
        spans = {order: max(each.values()) - min(each.values()) for order, each in readings.items()}
        if spans.pop("ymd") >= min(spans.values()):
            del readings["ymd"]
    first, *others = readings.values()
    for each in written:
        if any(other[each] != first[each] for other in others):
            ways = " or ".join(f"the {_NAMES[order]} ({order})" for order in readings)
            raise AmbiguousDate(f"a date like {each} could start with {ways}")
    return first


def _read_all(written: Collection[str], order: str) -> dict[str, date] | None:
    found = {}
    for each in written:
        fields = dict(zip(order, re.findall(r"\d+", each), strict=True))
        year = int(fields["y"])
        # Two digits are of this century, and Thai phones count from 543 BC.
        year += 2000 if len(fields["y"]) == 2 else -543 if year > 2500 else 0
        try:
            found[each] = date(year, int(fields["m"]), int(fields["d"]))
        except ValueError:
            return None
        if not 2000 <= year < 2100:
            return None
    return found
