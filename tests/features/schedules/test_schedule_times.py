"""A reminder keeps its time through a wrong clock, a change of zone, and a restart."""

import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from helpers import eventually

from everthread.features.schedules.tables import schedules
from everthread.record.leases import Lease
from everthread.record.schema import leases

YEAR = timedelta(days=365)


def said(agent):
    return [message.text.partition("\n")[0] for message in agent.threads.history("main")]


def test_reminders_come_on_time_after_a_run_with_the_clock_a_year_ahead(open_agent, cli):
    with open_agent() as wrong:
        daily = wrong.schedules.add("Pills", every="1d")
        once = wrong.schedules.add("Dentist", at="in 36h")
        wrong.schedules.delete(wrong.schedules.add("Deleted", every="1d").id)
        wrong.schedules.run_due(datetime.now(UTC) + YEAR)
    listed = [each["next_run"] for each in cli("jobs", "list", "--json").json]
    assert listed == [daily.next_run.isoformat(), once.next_run.isoformat()]
    agent = open_agent()
    agent.schedules.run_due(once.next_run)
    assert sorted(said(agent)) == 2 * ["Reminder: Dentist"] + 2 * ["Reminder: Pills"]


def test_a_clock_that_is_a_year_behind_repeats_no_reminder(open_agent):
    agent = open_agent()
    agent.schedules.add("Dentist", at=datetime.now(UTC))
    for now in (None, datetime.now(UTC) - YEAR, None):
        agent.schedules.run_due(now)
    assert said(agent) == ["Reminder: Dentist"]


def test_jobs_and_leases_that_a_wrong_clock_left_hold_nothing_up(open_agent):
    with open_agent() as wrong:
        wrong.schedules.run_due(datetime.now(UTC) + YEAR)
        wrong.memory.jobs.enqueue("index", delay=YEAR.total_seconds())
        assert Lease(wrong.memory.record, "job index").take()
        with wrong.memory.record.write() as db:
            db.execute(leases.update().values(until=time.time() + YEAR.total_seconds()))
    agent = open_agent()
    agent.work(30)
    assert agent.memory.jobs.all() == []


@pytest.mark.parametrize("at", ["02:30", "2031-03-30T02:30"])
def test_half_past_two_set_on_the_eve_of_the_spring_change_stays_so(at, open_agent, monkeypatch):
    class Eve(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime(2031, 3, 29, 20, tzinfo=UTC)

    monkeypatch.setenv("EVERTHREAD_TIMEZONE", "Europe/Berlin")
    monkeypatch.setattr("everthread.features.schedules.feature.datetime", Eve)
    agent, times = open_agent(), []
    agent.schedules.add("Pills", at=at, every="1d")
    for _ in range(3):
        times.append(agent.schedules.all()[0].next_run)
        agent.schedules.run_due(times[-1])
    assert [f"{each:%d %H:%M}" for each in times] == ["30 03:30", "31 02:30", "01 02:30"]


@pytest.mark.parametrize("is_old_row", [False, True])
def test_monday_at_nine_is_at_nine_in_the_new_zone(is_old_row, open_agent, cli, monkeypatch):
    monkeypatch.setenv("EVERTHREAD_TIMEZONE", "Europe/Berlin")
    with open_agent() as before:
        first = before.schedules.add("Plan", at="monday 9am", every="1w").next_run
        once = before.schedules.add("Flight", at="in 30d").next_run
        if is_old_row:
            with before.memory.record.write() as db:
                db.execute(schedules.update().values(local_start=None))
    monkeypatch.setenv("EVERTHREAD_TIMEZONE", "America/New_York")
    moved = first.replace(tzinfo=ZoneInfo("America/New_York"))
    assert f"{first:%a %Y-%m-%d} 09:00" in cli("jobs", "list").out
    agent = open_agent()
    agent.schedules.run_due(moved)
    assert [each.next_run for each in agent.schedules.all()] == [moved + timedelta(weeks=1), once]


def test_a_forked_agents_reminder_fires_though_nobody_opens_that_agent(open_agent, cli):
    with open_agent() as first:
        first.fork("work")
    assert cli("--agent", "work", "jobs", "add", "Call Vera", "--at", "in 1s").code == 0
    fork = open_agent(agent="work")
    with open_agent(background=True):
        eventually(fork.schedules.log)
    fork.schedules.add("Call Omar", at=datetime.now(UTC))
    assert cli("jobs", "run").code == 0
    assert said(fork) == ["Reminder: Call Vera", "Reminder: Call Omar"]
