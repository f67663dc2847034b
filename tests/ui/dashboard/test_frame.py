"""Addresses, drafts, many tabs and accessibility: what every view gets from the frame."""

import re
import shutil
import threading

import pytest
from accessibility import barriers
from furnished import furnish
from helpers import eventually, files_holding
from playwright.sync_api import expect
from scripted import Say
from serving import browsing, chromium, open_view, serving

from everthread.agent import Incoming, Terms
from everthread.ui.dashboard.advice import in_page_words


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__effort="fast", recall__arms=["keyword"])


def stored(page):
    return page.evaluate("JSON.stringify([localStorage, sessionStorage])")


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("It refused the key. Run `everthread setup`.", "Go to Settings, under Model."),
        ("No such topic. `everthread timeline` lists them.", "See Memory, under Timeline."),
        ("Nobody is here. See `everthread members add`.", "Go to Settings, under Household."),
        ("It is damaged. Run `everthread reindex`.", "Run `everthread reindex`."),
    ],
)
def test_advice_names_a_view_where_one_does_the_work(said, shown):
    assert in_page_words(said).partition(". ")[2] == shown


def test_what_an_erasure_leaves_for_drafts_is_of_use_only_to_the_running_server(agent, home):
    agent.memory.remember("The PIN is 4417.")
    with serving(agent) as served:
        agent.forget(agent.preview_forgetting(matching="4417"))
        copied = shutil.copytree(home / "erased-phrases", home.parent / "copied")
        draft = {"texts": ["Is it 4417?"], "erasures": 0}
        assert served.client.post("/ui/drafts/sift", json=draft).json() == ["Is it [erased]?"]
    shutil.copytree(copied, home / "erased-phrases")
    with serving(agent) as served:
        assert served.client.post("/ui/drafts/sift", json=draft).json() == draft["texts"]


@pytest.mark.slow
def test_an_edit_outlasts_back_a_reload_and_a_restart_but_not_an_erasure(agent, open_agent, home):
    reminder = agent.schedules.add("Water the fern\nThe gate code is zq4417", at="in 2d")
    with chromium() as browser:
        page = browser.new_page()
        message, editor = (
            page.get_by_label("Message", exact=True),
            page.locator(".et-edit textarea"),
        )
        with serving(agent) as served:
            page.goto(served.link)
            message.fill("Tell Bo that it is zq4417, please")
            page.get_by_role("link", name="Today", exact=True).click()
            page.get_by_label("Edit").click()
            editor.fill("Water both ferns\nThe gate code is still zq4417")
            page.go_back()
            expect(message).to_be_visible()
            page.go_forward()
            expect(editor).to_have_value(re.compile("both ferns"))
            page.reload()
            expect(editor).to_be_visible()
            expect(editor).to_have_value(re.compile("both ferns"))
        expect(page.get_by_text("Reconnecting")).to_be_visible()
        with serving(agent, port=served.client.base_url.port):
            expect(page.get_by_text("Reconnecting")).to_be_hidden()
            page.get_by_role("button", name="Save").click()
            expect(page.locator(".et-agenda .et-plain")).to_contain_text("both ferns")
            assert "both ferns" in agent.schedules.timetable.get(reminder.id).text

            page.get_by_label("Edit").click()
            editor.fill("Water three ferns\nThe gate code is still zq4417")
            page.get_by_role("link", name="Settings", exact=True).click()
            elsewhere = open_agent()
            elsewhere.forget(elsewhere.preview_forgetting(matching="zq4417"))
            eventually(lambda: "zq4417" not in stored(page))
            page.get_by_role("link", name="Talk", exact=True).click()
            expect(message).to_have_value("Tell Bo that it is [erased], please")
    assert files_holding(home, "zq4417") == [] and not (home / "erased-phrases").exists()


@pytest.mark.slow
def test_ten_tabs_and_follow_ups_to_a_hanging_model_leave_stop_alive(agent, model):
    with serving(agent) as served, chromium() as browser:
        context = browser.new_context()
        for _ in range(10):
            page = context.new_page()
            page.goto(served.link)
            page.locator(".et-chat[data-shows]").wait_for()
        model.will(Say("It hangs", hold=threading.Event()))
        for number in range(8):
            page.get_by_label("Message", exact=True).fill(f"Number {number}")
            page.keyboard.press("Enter")
            expect(page.locator(".et-live")).to_contain_text("It hangs")
        expect(context.pages[0].locator(".et-queued")).to_have_count(7)
        page.get_by_role("button", name="Stop", exact=True).click()
        expect(context.pages[0].locator(".et-messages")).to_contain_text("It hangs…")


@pytest.mark.slow
def test_no_view_shuts_anyone_out(agent, model, tmp_path):
    def post_letter(to: str) -> str:
        """Post a letter."""
        return "Posted."

    with serving(agent) as served:
        furnish(agent, model, tmp_path)
        agent.add_tool(post_letter, "destructive")
        model.will(Say(calls=[("post_letter", {"to": "Anna"})]))
        agent.ask(Incoming("Write to Anna", terms=Terms(attended=True)))
        agent.schedules.add("Call Vera", every="every monday")
        agent.commitments.add("Send Vera the photos", due="2020-01-01")
        with browsing(served) as page:
            expect(page.get_by_label("Approval")).to_be_visible()
            found = {"talk": barriers(page)}
            for view in (each for each in served.app.state.views if each.title):
                expect(open_view(page, view.page).locator("> [role=alert]")).to_have_count(0)
                found[view.page] = barriers(page)
    lines = [f"{name}: {each}" for name, faults in found.items() for each in faults]
    assert not lines, "\n".join(lines)
