from datetime import UTC, datetime, time, timedelta
from itertools import pairwise

import pytest
from shelving import shelve

from everthread.record.storing import Draft, store

MIDNIGHT = datetime.combine(datetime.now(UTC).date() + timedelta(days=2), time(), UTC)
KEY = "sk-proj-" + "a1B2c3D4e5F6g7H8" * 3


def at(hours):
    return MIDNIGHT + timedelta(hours=hours)


def said(agent):
    return [message.text for message in agent.threads.replies_after(0)]


@pytest.fixture
def agent(model, open_agent):
    return open_agent(proactive__enabled=True, recall__effort="fast")


def test_it_is_off_until_the_owner_turns_it_on(open_agent):
    agent = open_agent()
    agent.schedules.add("Dentist", at=at(15))
    agent.schedules.run_due(at(9))
    assert not agent.schedules.offer("An idea", "idea") and said(agent) == []


def test_offers_wait_out_the_night_and_keep_their_distance(agent):
    for number in range(6):
        assert agent.schedules.proactive.offer(f"Idea {number}", f"topic {number}", now=at(1))
    sent_at = []
    for hours in (quarter / 4 for quarter in range(4, 4 * 48)):
        agent.schedules.run_due(at(hours))
        sent_at += [hours] * (len(said(agent)) - len(sent_at))
    assert sent_at[0] == 8 and len(sent_at) == 4
    assert all(later - earlier >= 2 for earlier, later in pairwise(sent_at))


def test_reminders_are_exempt_from_caps_and_quiet_hours(agent):
    for number in range(5):
        agent.schedules.add(f"Pill {number}", at=at(3))
    agent.schedules.run_due(at(3))
    assert len(said(agent)) == 5


def test_a_secret_an_outside_source_or_a_repeated_topic_is_refused(agent):
    with agent.memory.record.write() as db:
        page = store(db, [Draft("note", "From a page", "external")])
    offer = agent.schedules.offer
    assert not offer(f"Your key is {KEY}", "key")
    assert not offer("A page says so", "page", page)
    assert offer("An idea", "idea") and not offer("The idea again", "idea")


def test_the_briefing_comes_once_with_what_is_due_and_asks_no_model(agent, open_agent, model):
    agent.schedules.add("Dentist", at=at(15))
    agent.schedules.add(f"Rotate {KEY}", at=at(16))
    agent.schedules.add("Next week", at=at(200))
    for hours, process in [(7.9, agent), (8, agent), (11, open_agent()), (11, agent)]:
        process.schedules.run_due(at(hours))
        assert said(agent) == ["Your briefing\n\nToday\n• 15:00 Dentist"] * (hours >= 8)
    assert list(model.requests) == []


def test_a_day_with_nothing_in_it_has_no_briefing(agent):
    agent.schedules.run_due(at(8))
    assert said(agent) == []


def test_the_briefing_tells_what_is_dated_and_what_is_still_open(model, open_agent):
    agent = open_agent(proactive__enabled=True, memory__observe_every_tokens=10)
    model.default["observe"] = f"high | 1 | {at(30):%Y-%m-%d} | Owner flies to Oslo"
    agent.ask("I fly to Oslo on that day, early in the morning, and come back a week later.")
    agent.work()
    shelve(agent, title="Heating", open="- Book the fitter")
    shelve(agent, title="All done")
    agent.schedules.run_due(at(8))
    assert said(agent)[-1].split("\n\n")[1:] == [
        f"Soon\n• {at(30):%Y-%m-%d}: Owner flies to Oslo",
        "Still open\n• Heating: Book the fitter",
    ]


def test_a_commitment_is_raised_the_afternoon_before_unless_it_is_done(open_agent):
    agent = open_agent(proactive__enabled=True, proactive__briefing=False, recall__effort="fast")
    agent.memory.remember("Vera wants the tax report as a PDF")
    due = str(at(24).date())
    agent.commitments.add("Send Vera the tax report", due=due)
    agent.commitments.done(agent.commitments.add("Return the ladder", due=due).id)
    agent.schedules.run_due(at(12))
    assert said(agent) == []
    for hours in (16, 19, 24 + 9):
        agent.schedules.run_due(at(hours))
    (warning,) = said(agent)
    assert warning.startswith("Due tomorrow: Send Vera") and "as a PDF" in warning
