import pytest
from serving import browsing, serving

from everthread.agent.messaging.addresses import ChatAddress
from everthread.agent.messaging.outbox import note


@pytest.mark.slow
def test_the_tab_adds_pauses_deletes_and_settles(open_agent, tmp_path):
    from playwright.sync_api import expect

    schedules = (agent := open_agent()).schedules
    schedules.run_due(schedules.add("Find rail news", cron="30 7 * * 1-5").next_run)
    outbox = agent.channels.outbox
    outbox.add([note("a", ChatAddress("telegram", "1"), "Hello")])
    outbox.give_up(outbox.next_for("1"), "doubt", "the connection was lost")
    with serving(agent) as served, browsing(served, tab="Schedule") as page:
        tab = page.locator("#tab-schedule")
        page.on("dialog", lambda dialog: dialog.accept())
        tab.get_by_label("What").fill("Call <b>Vera</b>")
        tab.get_by_label("When").fill("soon")
        tab.get_by_role("button", name="Add").click()
        expect(page.get_by_text("Or write 18:30")).to_be_visible()
        tab.get_by_label("When").click(timeout=20_000)  # Nothing covers it.
        tab.get_by_label("When").fill("in 1m")
        tab.get_by_role("button", name="Add").click()
        expect(tab).to_contain_text("Call <b>Vera</b>")
        page.screenshot(path=tmp_path / "schedule.png")
        tab.get_by_role("button", name="Pause").first.click()
        expect(tab).to_contain_text("Paused")
        tab.get_by_role("button", name="Send it again").click()
        expect(tab).not_to_contain_text("in doubt")
        tab.get_by_role("button", name="Delete").first.click()
        expect(tab).not_to_contain_text("Paused")
    assert len(schedules.all()) == 1 and outbox.next_for("1").state == "pending"
