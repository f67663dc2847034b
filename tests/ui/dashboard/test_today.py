from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect
from serving import browsing, serving

from everthread.agent.messaging.addresses import ChatAddress
from everthread.agent.messaging.outbox import note


def press(place, name):
    place.get_by_role("button", name=name, exact=True).first.click()


def test_each_change_of_a_schedule_comes_with_its_way_back(agent):
    with serving(agent) as served:

        def post(path, **fields):
            return served.client.post(f"/ui/{path}", data=fields).json()

        refused = post("schedules/add", text="Bins", at="2020-01-01")
        assert "has passed" in refused["error"]["message"]
        post("schedules/add", text="Bins", at="next monday 9am", every="weekly")
        (first,) = agent.schedules.all()
        for verb, fields in {
            "edit": {"text": "Glass", "at": "Jan 5 3pm"},
            "pause": {},
            "delete": {},
        }.items():
            undo = post(f"schedules/{verb}", id=first.id, **fields)["undo"]
            assert agent.schedules.all() != [first]
            post(undo["path"], **undo["fields"])
            assert agent.schedules.all() == [first]
        post("commitments/add", what="Send the photos", due="Tomorrow")
        assert agent.commitments.all()[0].due == datetime.now(UTC).date() + timedelta(days=1)


@pytest.mark.slow
def test_today_adds_takes_back_settles_and_tells_of_a_reminder(agent):
    agent.commitments.add("£650 deposit from <b>Mr Haigh</b>", who="owed", due="2020-11-30")
    outbox = agent.channels.outbox
    outbox.add([note("a", ChatAddress("telegram", "1"), "Hello")])
    outbox.give_up(outbox.next_for("1"), "doubt", "the connection was lost")
    with (
        serving(agent) as served,
        browsing(served, "today", timezone_id="America/New_York") as page,
    ):
        expect(page.get_by_text("This browser is on America/New_York time")).to_be_visible()
        reminders = page.get_by_role("region", name="Reminders")
        reminders.get_by_label("What").fill("Call <b>Vera</b>")
        reminders.get_by_label("When").fill("soon")
        press(reminders, "Add")
        expect(page.get_by_text("Write 18:30")).to_be_visible()
        reminders.get_by_label("When").fill("in 1h")
        press(reminders, "Add")
        listed = reminders.locator(".et-agenda:has(time)")
        expect(listed).to_contain_text("Call <b>Vera</b>")
        press(listed, "Delete")
        expect(listed).to_have_count(0)
        press(page, "Undo")
        expect(listed).to_have_count(1)

        agent.schedules.run_due(agent.schedules.all()[0].next_run)
        expect(page.locator(".et-fired")).to_contain_text("Call <b>Vera</b>")
        expect(listed).to_have_count(0)
        press(page, "Dismiss")
        expect(page.locator(".et-fired")).to_have_count(0)

        press(page, "Send it again")
        expect(page.get_by_text("in doubt")).to_have_count(0)
        commitments = page.get_by_role("region", name="Commitments")
        expect(commitments).to_contain_text("<b>Mr Haigh</b>")
        press(commitments, "Drop")
        commitments.get_by_text("Closed", exact=True).click()
        press(commitments, "Reopen")
        press(commitments, "Done")
        expect(commitments).to_contain_text("done 20")
        commitments.get_by_label("Commitment", exact=True).fill("Fix the brakes")
        press(commitments, "Add commitment")
        expect(commitments.locator(".et-agenda")).to_have_count(2)

        press(page, "Use the browser's")
        expect(page.get_by_text("Restarting")).to_be_visible()
    assert "America/New_York" in agent.home.config.read_text(encoding="utf-8")
    assert outbox.next_for("1").state == "pending"
