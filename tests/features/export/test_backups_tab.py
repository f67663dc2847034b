import pytest
from playwright.sync_api import expect
from serving import browsing, serving


@pytest.mark.slow
def test_the_dashboard_makes_and_lists_backups_and_shows_a_spoilt_one(agent):
    agent.say("I keep bees")
    with serving(agent) as served, browsing(served, "settings") as page:
        page.get_by_role("link", name="Backups").click()
        page.get_by_role("button", name="Back up now").click()
        expect(page.get_by_text("Backed up.")).to_be_visible()
        (backup,) = agent.backups.all()
        expect(page.get_by_role("cell", name=backup.name)).to_be_visible()
        (backup.path / "record.db").write_bytes(b"")
        for title in ("Access", "Backups"):
            page.get_by_role("link", name=title).click()
        expect(page.get_by_text(f"{backup.name} is damaged")).to_be_visible()


@pytest.mark.slow
def test_signing_out_sends_a_second_window_to_the_sign_in_page(agent):
    agent.say("The locker code is 4417")
    with serving(agent) as served, browsing(served, "settings") as page:
        with page.expect_popup() as opened:
            page.evaluate("window.open('/')")
        expect(opened.value.get_by_text("4417")).to_be_visible()
        page.get_by_role("link", name="Access").click()
        page.get_by_role("button", name="Sign out").click()
        expect(opened.value.get_by_role("button", name="Sign in")).to_be_visible()
