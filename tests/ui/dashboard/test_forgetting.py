"""The dashboard shows one preview of an erasure, and erases what is ticked in it."""

import re

import pytest
from helpers import eventually, files_holding
from playwright.sync_api import expect
from scripted import Say
from serving import browsing, open_view, serving

from everthread.agent import Incoming, Terms


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__enabled=False)


def texts(agent, thread="main"):
    return [each.text for each in agent.threads.history(thread)]


def test_the_preview_tells_of_copies_and_is_shown_again_if_it_has_changed(agent):
    (agent.home.workspace / "todo.txt").write_text("Call Eve")
    with serving(agent) as served:

        def post(path, **form):
            return served.client.post(f"/ui/memory/{path}", data={"matching": "Eve", **form})

        def digest(html):
            return re.findall(r'name="shown" value="(\w+)"', html)[0]

        assert "The text is in todo.txt" in post("matching").text
        agent.ask("Eve <b>left</b> me")
        first = post("matching").text
        assert "2 messages" in first and "Eve &lt;b&gt;left" in first and "todo.txt" in first
        holiday = agent.ask("We sing on Christmas Eve").message_id
        second = post("forget", shown=digest(first)).json()["sheet"]
        assert "has changed" in second and len(texts(agent)) == 4
        done = post("forget", shown=digest(second), keep=f'["{holiday}"]').json()
        assert done["say"].startswith("Erased: 2 messages") and "todo.txt" in done["say"]
        assert texts(agent) == ["We sing on Christmas Eve", "Noted."]


@pytest.mark.slow
def test_rows_are_unticked_on_an_approval_card(agent, model):
    agent.ask("Eve left me", "a")
    agent.ask("We sing on Christmas Eve", "b")
    model.will(Say(calls=[("memory_forget", {"ids": [], "matching": "Eve"})]))
    agent.ask(Incoming("Forget my ex", terms=Terms(attended=True)))
    with serving(agent) as served, browsing(served) as page:
        card = page.get_by_label("Approval")
        expect(card).to_contain_text("Erase for good? 4 messages.")
        card.get_by_label("Christmas").uncheck()
        expect(card.get_by_role("checkbox").last).not_to_be_checked()
        card.get_by_role("button", name="Allow once").click()
        expect(page.locator(".et-messages")).to_contain_text("That is erased: 2 messages.")
    assert (texts(agent, "a"), texts(agent, "b")) == ([], ["We sing on Christmas Eve", "Noted."])


@pytest.mark.slow
def test_an_open_page_drops_erased_text_and_keeps_an_unsaved_edit(agent, home):
    personalities = agent.memory.personalities
    personalities.save("common", "Be brief.\nThe gate code is zq4417.\n")
    agent.memory.remember("The gate code is zq4417")
    with serving(agent) as served, browsing(served, "memory/facts") as page:
        tab = page.locator("#et-view")
        expect(tab).to_contain_text("zq4417")
        editor = open_view(page, "memory/me/personalities").get_by_label("The text of")
        expect(editor).to_have_value(re.compile("zq4417"))
        editor.fill("Be very brief.\nThe gate code is zq4417.\n")
        open_view(page, "talk")
        agent.forget(agent.preview_forgetting(matching="zq4417"))
        open_view(page, "memory/me/personalities")
        expect(editor).to_have_value("Be very brief.\n")
        expect(page.locator("body")).not_to_contain_text("zq4417")
        tab.get_by_role("button", name="Save").click()
        eventually(lambda: personalities.get("common").body == "Be very brief.")
    assert files_holding(home, "zq4417") == []
