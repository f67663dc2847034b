"""Checks a recurrence rule (RFC 5545) before it is followed."""

from datetime import UTC, datetime

_DAY_PARTS = ("BYMONTH", "BYMONTHDAY", "BYYEARDAY", "BYWEEKNO", "BYDAY", "BYSETPOS")
# Weekdays and leap years repeat within 28 years, and dateutil stops looking in 9999.
_LAST_CYCLE = datetime(9971, 1, 1, tzinfo=UTC)


def rule_parts(rule: str) -> dict[str, str]:
    pairs = (each.partition("=") for each in rule.upper().removeprefix("RRULE:").split(";"))
    return {name.strip(): value.strip() for name, _, value in pairs if name.strip()}


def check_rule(rule: str) -> None:
    """Raise ValueError for a rule that would take minutes to follow. The text says why."""
    from dateutil.rrule import rrulestr

    parts = rule_parts(rule)
    frequency = parts.get("FREQ", "")
    if frequency in ("SECONDLY", "MINUTELY") or "," in parts.get("BYSECOND", ""):
        raise ValueError("repeats too often")
    try:
        if int(parts.get("INTERVAL", 1)) < 1:
            raise ValueError
        days = [f"{name}={parts[name]}" for name in _DAY_PARTS if name in parts]
        probe = ";".join([f"FREQ={frequency.replace('HOURLY', 'DAILY')}", *days])
        first = next(iter(rrulestr(probe, dtstart=_LAST_CYCLE)), None)
    except (ValueError, TypeError, IndexError):
        raise ValueError("has a rule that cannot be read") from None
    if first is None:
        raise ValueError("has a rule that no day fits")
