import re

import pytest
from playwright.sync_api import expect
from serving import browsing, open_tab, serving
from shelving import HEATING, episode, shelve

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.slow
def test_a_topic_is_drafted_edited_shelved_and_purged_in_the_browser(model, open_agent):
    agent = open_agent(recall__effort="fast")
    shelve(agent, title=f"Odd `{MARKUP}`", digest=MARKUP)
    agent.ask("Which heat pump suits the cottage?")
    agent.shelf.topics.slice()
    model.will(episode(**HEATING), purpose="episode")
    with serving(agent) as served, browsing(served) as page:
        page.on("dialog", lambda dialog: dialog.accept())
        timeline = open_tab(page, "Timeline")
        timeline.get_by_role("button", name="Draft an episode").click()
        expect(page.get_by_text("The draft is in the Shelf tab.")).to_be_visible()
        shelf = open_tab(page, "Shelf")
        shelf.get_by_role("button", name="Edit").click()
        expect(shelf.get_by_label("Draft")).to_have_value(re.compile("Daikin"))
        shelf.get_by_label("Draft").fill(episode(**HEATING).replace("Daikin", "Nibe"))
        shelf.get_by_role("button", name="Shelve this version").click()
        expect(shelf.get_by_role("button", name="Purge")).to_have_count(2)
        assert "Nibe" in agent.shelf.index()
        assert page.locator(".et-card img").count() == 0
        shelf.get_by_role("button", name="Purge").first.click()
        page.get_by_role("button", name="Erase", exact=True).click()
        expect(shelf.get_by_role("button", name="Purge")).to_have_count(1)
        assert "Nibe" not in agent.shelf.index()
