from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from everthread.config.errors import InputError
from everthread.features.schedules.timing import Timing

BERLIN = ZoneInfo("Europe/Berlin")
NOW = datetime(2026, 3, 4, 12, tzinfo=UTC)  # A Wednesday.


def runs(count, now=NOW, zone=BERLIN, at="", every="", cron=""):
    timing, found = Timing.read(at, every, cron, now, zone), []
    while len(found) < count and (now := timing.after(now, zone)):
        found.append(now.astimezone(zone))
    return found


def shown(moments, form="%d %H:%M%z"):
    return [f"{each:{form}}" for each in moments]


@pytest.mark.parametrize(
    ("at", "expected"),
    [
        ("9", "05 09:00"),
        ("09:00", "05 09:00"),
        ("9 PM", "04 21:00"),
        ("12am", "05 00:00"),
        ("in 1h 30m", "04 14:30"),
        ("in 20 minutes", "04 13:20"),
        (" 2026-03-09  09:15 ", "09 09:15"),
        ("2026-03-09T09:15Z", "09 10:15"),
        ("2026-03-09", "09 09:00"),
        ("2026-03-09T00:00", "09 00:00"),
    ],
)
def test_a_time_is_read_in_the_owners_zone_and_fires_once(at, expected):
    assert shown(runs(2, at=at), "%d %H:%M") == [expected]


@pytest.mark.parametrize("when", [{"cron": "30 2 * * *"}, {"at": "02:30", "every": "1d"}])
def test_a_daily_job_at_half_past_two_fires_once_when_the_clock_changes(when):
    spring = runs(3, datetime(2026, 3, 27, 12, tzinfo=UTC), **when)
    autumn = runs(3, datetime(2026, 10, 23, 12, tzinfo=UTC), **when)
    assert shown(spring) == ["28 02:30+0100", "29 03:30+0200", "30 02:30+0200"]
    assert shown(autumn) == ["24 02:30+0200", "25 02:30+0200", "26 02:30+0100"]


@pytest.mark.parametrize("when", [{"cron": "0 * * * *"}, {"every": "1h"}])
def test_an_hourly_job_runs_in_the_repeated_hour_too(when):
    found = runs(6, datetime(2026, 10, 24, 22, tzinfo=UTC), **when)
    assert {b.timestamp() - a.timestamp() for a, b in pairwise(found)} == {3600}


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("0 9 * * 0", "08 15 22"),
        ("0 9 * * 7", "08 15 22"),
        ("0 9 * * 1-5", "05 06 09"),
        ("0 9 * * FRI-Mon", "06 07 08"),
        ("0 9 * * */2", "05 07 08"),
        ("0 9 10 * mon", "09 10 16"),
    ],
)
def test_weekdays_mean_what_they_mean_to_cron(cron, days):
    assert shown(runs(3, cron=cron), "%d") == days.split()


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ({}, "Say when"),
        ({"at": "soonish"}, "not a date"),
        ({"at": "25:00"}, "hour"),
        ({"at": "03/04/2027 9:00"}, "could be the month"),
        ({"at": "2026-03-04T09:00"}, "has passed"),
        ({"at": "yesterday 9am"}, "has passed"),
        ({"at": "Mar 4 9am"}, "has passed"),
        ({"at": "Feb 30"}, "not a date"),
        ({"every": "10s"}, "one minute"),
        ({"every": "5 months"}, "not a length"),
        ({"every": "1h", "cron": "* * * * *"}, "not both"),
        ({"cron": "9 * *"}, "needs a minute"),
        ({"cron": "61 * * * *"}, "not a cron line"),
        ({"cron": "0 9 30 2 *"}, "no day"),
    ],
)
def test_what_cannot_be_a_time_is_refused_with_the_cause(when, cause):
    with pytest.raises(InputError, match=cause):
        runs(1, **when)


@given(
    st.sampled_from(["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Asia/Kolkata"]),
    st.sampled_from([(3, 6), (3, 27), (4, 3), (10, 2), (10, 23), (10, 30)]),
    st.integers(0, 22),
    st.integers(0, 59),
)
def test_a_daily_line_fires_on_every_day_exactly_once(zone, start, hour, minute):
    found = runs(
        5, datetime(2026, *start, tzinfo=UTC), ZoneInfo(zone), cron=f"{minute} {hour} * * *"
    )
    assert {b.date() - a.date() for a, b in pairwise(found)} == {timedelta(days=1)}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("tomorrow", "Sun 15 09:00"),
        ("Tomorrow at 9pm", "Sun 15 21:00"),
        ("7:30 tomorrow", "Sun 15 07:30"),
        ("today 18:00", "Sat 14 18:00"),
        ("on Friday, 8am", "Fri 20 08:00"),
        ("sat 13:00", "Sat 14 13:00"),
        ("saturday 11:00", "Sat 21 11:00"),
        ("Monday, 23 June 2031 10:00", "Mon 23 10:00"),
    ],
)
def test_a_day_may_be_named(typed, meant):
    zone = ZoneInfo("Pacific/Auckland")
    now = datetime(2031, 6, 14, 11, 30, tzinfo=zone)
    assert f"{Timing.read(typed, '', '', now, zone).start.astimezone(zone):%a %d %H:%M}" == meant


def test_a_time_today_that_has_passed_is_refused():
    zone = ZoneInfo("Pacific/Auckland")
    with pytest.raises(InputError, match="14 Jun 2031, 09:00 has passed"):
        Timing.read("today 9am", "", "", datetime(2031, 6, 14, 12, tzinfo=zone), zone)


@pytest.mark.parametrize(
    ("at", "every", "expected"),
    [
        ("next monday 9am", "", "Mon 09 Mar 09:00"),
        ("next wednesday at 5 p.m.", "", "Wed 11 Mar 17:00"),
        ("Jan 5 3pm", "", "Tue 05 Jan 15:00"),
        ("3.30pm on the 5th of April", "", "Sun 05 Apr 15:30"),
        ("Thursday, March 12 at 8", "", "Thu 12 Mar 08:00"),
        ("tonight at 9", "", "Wed 04 Mar 21:00"),
        ("tomorrow morning", "", "Thu 05 Mar 09:00"),
        ("tomorrow 7", "", "Thu 05 Mar 07:00"),
        ("friday noon", "", "Fri 06 Mar 12:00"),
        ("today at midnight", "", "Thu 05 Mar 00:00"),
        ("in half an hour", "", "Wed 04 Mar 13:30"),
        ("in 2 days at 7am", "", "Fri 06 Mar 07:00"),
        ("2026-03-09 10:00:00+00:00", "", "Mon 09 Mar 11:00"),
        ("9 March 2026 10:00 EST", "", "Mon 09 Mar 16:00"),
        ("", "daily", "Thu 05 Mar 13:00, Fri 06 Mar 13:00"),
        ("friday 8am", "Weekly", "Fri 06 Mar 08:00, Fri 13 Mar 08:00"),
        ("", "every monday", "Mon 09 Mar 09:00, Mon 16 Mar 09:00"),
        ("7pm", "every Monday", "Mon 09 Mar 19:00, Mon 16 Mar 19:00"),
        ("tomorrow 7pm", "mondays", "Mon 09 Mar 19:00, Mon 16 Mar 19:00"),
        ("every tuesday at 6:30pm", "", "Tue 10 Mar 18:30, Tue 17 Mar 18:30"),
        ("every morning", "", "Thu 05 Mar 09:00, Fri 06 Mar 09:00"),
        ("weekdays at 8", "", "Thu 05 Mar 08:00, Fri 06 Mar 08:00"),
        ("", "mon, wed and fri 7pm", "Wed 04 Mar 19:00, Fri 06 Mar 19:00"),
        ("", "every other day", "Fri 06 Mar 13:00, Sun 08 Mar 13:00"),
        ("", "every 2 hours", "Wed 04 Mar 15:00, Wed 04 Mar 17:00"),
        ("2026-03-09T08:00Z", "1d", "Mon 09 Mar 09:00, Tue 10 Mar 09:00"),
        ("", "monthly on the 31st", "Tue 31 Mar 09:00, Thu 30 Apr 09:00"),
        ("", "monthly on the 30th", "Mon 30 Mar 09:00, Thu 30 Apr 09:00"),
        ("2027-01-30 8am", "monthly", "Sat 30 Jan 08:00, Sun 28 Feb 08:00"),
        ("2027-02-01 8am", "monthly on the 29th", "Sun 28 Feb 08:00, Mon 29 Mar 08:00"),
        ("2028-01-29 8am", "monthly", "Sat 29 Jan 08:00, Tue 29 Feb 08:00"),
        ("2028-02-01 8am", "monthly on the 30th", "Tue 29 Feb 08:00, Thu 30 Mar 08:00"),
        ("2026-04-30 8am", "monthly on the 31st", "Thu 30 Apr 08:00, Sun 31 May 08:00"),
        ("June 14", "yearly", "Sun 14 Jun 09:00, Mon 14 Jun 09:00"),
        ("", "30 8 * * mon-fri", "Thu 05 Mar 08:30, Fri 06 Mar 08:30"),
    ],
)
def test_times_are_read_as_people_say_them_and_written_back_the_same(at, every, expected):
    found = runs(2, at=at, every=every)
    assert ", ".join(shown(found, "%a %d %b %H:%M")) == expected
    words = Timing.read(at, every, "", NOW, BERLIN).in_words
    assert runs(2, at=f"{found[0]:%Y-%m-%d %H:%M}", every=words) == found


@pytest.mark.parametrize(
    ("at", "every", "runs"),
    [
        ("", "the last working day of the month", "02-28 09:00, 03-31 09:00, 04-30 09:00"),
        ("last business day of every month at 5pm", "", "02-28 17:00, 03-31 17:00, 04-30 17:00"),
        (
            "2031-05-01 08:00",
            "last working day of the month",
            "05-30 08:00, 06-30 08:00, 07-31 08:00",
        ),
        ("18:30", "every second Tuesday of the month", "02-11 18:30, 03-11 18:30, 04-08 18:30"),
        ("07:00", "RRULE:FREQ=MONTHLY;BYMONTHDAY=-2;UNTIL=20310330", "02-27 07:00, 03-30 07:00"),
    ],
)
def test_a_rule_gives_its_days_and_keeps_its_hour_when_the_clocks_change(at, every, runs):
    zone, moment, found = ZoneInfo("Europe/Berlin"), datetime(2031, 2, 3, 12, tzinfo=UTC), []
    timing = Timing.read(at, every, "", moment, zone)
    assert Timing.read("", timing.in_words, "", moment, zone).every == timing.every
    while len(found) < 3 and (moment := timing.after(moment, zone)):
        found.append(f"{moment.astimezone(zone):%m-%d %H:%M}")
    assert ", ".join(found) == runs


@pytest.mark.parametrize(
    "rule",
    ["FREQ=SECONDLY", "FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30", "FREQ=DAILY;UNTIL=20200101", "FREQ=X"],
)
def test_a_rule_that_cannot_be_followed_is_refused(rule):
    with pytest.raises(InputError, match=rule.lower()):
        Timing.read("", rule, "", datetime(2031, 2, 3, tzinfo=UTC), UTC)
