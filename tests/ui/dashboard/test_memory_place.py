"""The Memory place and the inspector, in a browser."""

import re
from datetime import UTC, datetime

import pytest
from accessibility import PHONE, barriers
from helpers import mine, write_history
from playwright.sync_api import expect
from scripted import finds
from serving import browsing, open_view, serving
from shelving import HEATING, episode, shelve

pytestmark = pytest.mark.slow

TRAP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__effort="fast")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).first.click()


def follow(scope, name):
    scope.get_by_role("link", name=name).first.click()


def find(view, words):
    view.get_by_role("searchbox").fill(words)
    view.get_by_role("searchbox").press("Enter")


def row(view, text):
    return view.locator(".et-memory", has_text=text).first


def edit(view, old, new, save="Save"):
    """By keyboard alone, but for the choice of the button."""
    row(view, old).locator("summary:visible", has_text="Edit").first.press("Enter")
    expect(view.locator("textarea:focus")).to_have_count(1)
    view.page.keyboard.press("ControlOrMeta+a")
    view.page.keyboard.insert_text(new)
    view.get_by_role("button", name=save).press("Enter")


def undo(page):
    press(page.locator(".et-toast"), "Undo")


def known(agent):
    return [hit.text for hit in agent.memory.known()]


def test_a_person_has_a_portrait_facts_and_all_mentions_and_the_page_stays(agent, model, tmp_path):
    chatter = [{"speaker": "Anna Berg", "text": f"ok {number}"} for number in range(25)]
    agent.memory.import_file(write_history(tmp_path / "chat.jsonl", *chatter))
    noise = [{"speaker": "Marek Novak", "text": f"lol {number}"} for number in range(40)]
    agent.memory.import_file(write_history(tmp_path / "other.jsonl", *noise))
    old = agent.memory.remember("Anna Berg works at Acme.", datetime(2024, 3, 1, tzinfo=UTC))
    agent.memory.remember("Anna Berg works at Globex.", replaces=old.id)
    agent.memory.remember("Anna Berg is vegetarian.")
    model.default["portrait"] = '{"sentences": [{"text": "She is at Globex.", "facts": [1]}]}'
    agent.work()
    with serving(agent) as served, browsing(served, viewport=PHONE) as page:
        view = open_view(page, "memory/people")
        find(view, "erg")
        expect(view.locator(".et-person")).to_have_count(1)
        follow(view, "Anna Berg")
        expect(view.locator(".et-portrait p")).to_have_text("She is at Globex.")
        expect(row(view, "Acme")).to_contain_text("1 Mar 2024 to")

        edit(view, "vegetarian", "Anna Berg is vegan.", "It was wrong")
        expect(row(view, "vegan")).to_be_visible()
        expect(view.get_by_role("heading", name="Anna Berg")).to_be_visible()
        assert barriers(page) == []

        follow(view, "Next")
        follow(row(view, "ok 0"), "Open")
        expect(page.locator("#et-chat")).to_contain_text("ok 0")
        assert "thread=chat" in page.url


def test_a_fact_is_mended_removed_and_brought_back_and_opens_where_it_was_said(agent, model):
    model.default["extract"] = finds(("sail a ketch", "The owner sails a ketch."))
    agent.ask(f"I sail a ketch {TRAP}", "boats")
    mine(agent)
    with serving(agent) as served, browsing(served) as page:
        view, toast = open_view(page, "memory/facts"), page.locator(".et-toast")
        edit(view, "ketch", "The owner sails a ketch.", "It has changed since")
        expect(toast).to_contain_text("already says that")
        press(view, "Cancel")
        edit(view, "ketch", f"A yawl {TRAP}", "It has changed since")
        expect(view.locator(".et-excerpt")).to_have_text([f"A yawl {TRAP}"])
        undo(page)
        expect(view.locator(".et-excerpt")).to_have_text(["The owner sails a ketch."])

        press(view, "Remove")
        expect(view).to_contain_text("No facts yet")
        page.reload()
        follow(view, "Removed")
        press(row(view, "ketch"), "Restore")
        expect(toast).to_contain_text("is back")
        assert known(agent) == ["The owner sails a ketch."]

        follow(view, "True now")
        for day, shown in [
            ("01/06/2020", "either number could be the month"),
            ("1 June 2020", "No fact held then"),
            ("today", "ketch"),
        ]:
            view.get_by_label("As of").fill(day)
            press(view, "Show")
            expect(view).to_contain_text(shown)
        press(view, "Open")
        expect(page.locator("#et-chat")).to_contain_text(f"I sail a ketch {TRAP}")


def test_pins_and_profile_lines_are_mended_in_place_and_each_change_is_taken_back(agent):
    agent.ask("My son Leo is allergic to sesame.")
    agent.night.profile.add(agent.memory.remember("The boat is a ketch").id, "Sailing")
    with serving(agent) as served, browsing(served, viewport=PHONE) as page:
        view = open_view(page, "memory/me")
        pins, line = view.locator("#pins .et-excerpt"), view.locator(".et-line > .et-excerpt")
        edit(view, "sesame", f"Leo is allergic to {TRAP}")
        expect(pins).to_have_text([f"Leo is allergic to {TRAP}"])
        undo(page)
        expect(pins).to_have_text(["My son Leo is allergic to sesame."])
        press(view, "Unpin")
        expect(pins).to_have_count(0)
        undo(page)
        view.get_by_label("A new pin").fill("Always answer in two sentences.")
        view.get_by_label("A new pin").press("Enter")
        expect(pins).to_have_count(2)

        edit(view, "ketch", f"Sails {TRAP}")
        expect(line).to_have_text(f"Sails {TRAP}")
        undo(page)
        expect(line).to_have_text("The boat is a ketch")
        press(view.locator(".et-line"), "Remove")
        expect(line).to_have_count(0)
        view.get_by_text("No longer in the profile").click()
        press(view, "Restore")

        view.get_by_text("From 1 fact").click()
        edit(view.locator(".et-cited"), "ketch", "The boat is a yawl", "It was wrong")
        expect(line).to_have_text("The boat is a yawl")
        assert barriers(page) == []


def test_a_topic_gets_one_draft_which_is_edited_where_it_stands(agent, model):
    shelve(agent, title=f"Odd `{TRAP}`", digest=TRAP)
    agent.ask("Which heat pump suits the cottage?")
    agent.shelf.topics.slice()
    for title in ("Heat pumps", "Another"):
        model.will(episode(**{**HEATING, "title": title}), purpose="episode")
    with serving(agent) as served, browsing(served) as page:
        for _ in range(2):
            press(view := open_view(page, "memory/timeline"), "Draft an episode")
            expect(view.get_by_role("heading", name="Heat pumps")).to_be_visible()
        assert len(agent.shelf.drafts()) == 1
        press(view, "Discard")
        undo(page)
        follow(view, "Heat pumps")

        view.get_by_label("Draft").fill("Nonsense")
        press(view, "Cancel my edits")
        expect(view.get_by_label("Draft")).to_have_value(re.compile("Daikin"))
        view.get_by_label("Draft").fill(episode(**HEATING).replace("Daikin", "Nibe"))
        page.reload()
        expect(view.get_by_label("Draft")).to_have_value(re.compile("Nibe"))
        assert barriers(page) == []
        press(view, "Shelve")
        expect(view.locator(".et-episode")).to_contain_text("Nibe")

        follow(view, "All episodes")
        expect(view.locator(".et-entry")).to_have_count(2)
        assert view.locator("img").count() == 0
        find(view, "Nibe")
        expect(view.locator(".et-entry")).to_have_count(1)
        follow(view, "heat pump")
        press(view, "Purge")
        press(page, "Erase")
        expect(view).to_contain_text("no longer here")
    assert "Nibe" not in agent.shelf.index()


def test_what_was_imported_is_listed_read_and_forgotten(agent, tmp_path):
    (notes := tmp_path / "boiler.md").write_text("The boiler was serviced by Wilkins.")
    agent.memory.import_files([notes, write_history(tmp_path / "trip.jsonl", "We flew to Oslo.")])
    agent.ask("Hello")
    with serving(agent) as served, browsing(served) as page:
        view = open_view(page, "memory/sources")
        expect(view.locator(".et-title")).to_have_text(["trip", "boiler.md"])
        press(row(view, "boiler.md"), "Read")
        expect(page.get_by_role("dialog")).to_contain_text("Wilkins")
        page.keyboard.press("Escape")
        for name in ("boiler.md", "trip"):
            press(row(view, name), "Forget")
            press(page, "Erase")
            expect(view).not_to_contain_text(name)
    assert agent.memory.past.search(["Wilkins", "Oslo"], mode="all").hits == []
    assert agent.memory.recall("boiler Wilkins") == []


def test_the_inspector_shows_the_prompts_text_and_a_score_in_words(agent):
    agent.ask(f"The spare key is under the blue flowerpot {TRAP}", "house")
    agent.ask("Where is the spare key?")
    with serving(agent) as served, browsing(served) as page:
        view = open_view(page, "settings/inspector/prompt")
        expect(view.locator(".et-sent[open]")).to_contain_text(f"blue flowerpot {TRAP}")
        assert barriers(page) == []
        follow(view, "Recall")
        expect(view.locator(".et-scored[open]")).to_contain_text("Has the question's words")
        assert barriers(page) == []

        agent.forget(agent.preview_forgetting(matching="blue flowerpot"))
        follow(view, "Prompt")
        expect(view).to_contain_text("never stored")
        expect(view).not_to_contain_text("flowerpot")


def test_a_merge_and_a_split_are_taken_back_at_once_or_later(agent, tmp_path):
    said = "I met Marek today.", "I rang Kuzya today."
    agent.memory.import_file(write_history(tmp_path / "old.jsonl", *said))
    agent.memory.entities.rebuild()
    marek = f"e{agent.memory.entities.get('Marek').id}"
    with serving(agent) as served, browsing(served) as page:
        view = open_view(page, "memory/people/one", id=marek)
        mentions, notice = view.locator(".et-memory"), page.locator(".et-toast")
        view.get_by_text("Names, and forgetting").click()
        view.get_by_label("The same as").fill("Kuzya")
        press(view, "Merge")
        expect(mentions).to_have_count(2)
        page.reload()
        view.get_by_text("Names, and forgetting").click()
        view.get_by_role("button", name="is someone else").click(timeout=15_000)
        expect(mentions).to_have_count(1)
        press(notice, "Undo")
        expect(mentions).to_have_count(2)
        page.reload()
        view.get_by_text("Names, and forgetting").click()
        press(view, "Undo the last merge")
        expect(mentions).to_have_count(1)
        expect(view.get_by_role("button", name="Undo the last")).to_have_count(0)
