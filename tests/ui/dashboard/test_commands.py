"""The chat box takes the slash commands of every other chat."""

import pytest
from bs4 import BeautifulSoup
from helpers import eventually, files_holding
from playwright.sync_api import expect
from serving import browsing, serving

MARKUP = "Anna wrote <img src=x onerror=alert(1)> on the wall"


def texts(agent, thread="main"):
    return [each.text for each in agent.threads.history(thread)]


def form_in(sheet):
    form = BeautifulSoup(sheet, "html.parser").form
    return form["data-post"], {each["name"]: each["value"] for each in form.select("[name]")}


def test_commands_are_answered_as_text_and_never_become_messages(model, open_agent):
    agent = open_agent(recall__enabled=False)
    with serving(agent) as served:

        def send(text, **options):
            return served.client.post("/ui/chat/send", data={"text": text}, **options).json()

        def submit(sheet):
            path, fields = form_in(sheet)
            return served.client.post(path, data=fields).json()

        assert "/recall QUERY" in send("/help")["sheet"]
        assert send("/history")["say"] == "Nothing has been said here."
        assert send("/stop")["say"] == "Nothing is running here."
        shown = BeautifulSoup(send(f"/remember {MARKUP}")["sheet"], "html.parser")
        assert MARKUP in shown.text and not shown.img
        assert "Try /recall" in send("/recal Anna")["error"]["message"]
        assert "no files" in send("/help", files={"files": ("a.txt", b"a")})["error"]["message"]
        assert send("/thread work")["thread"] == send("/threads work")["thread"] == "work"

        facts = [*agent.memory.known(), agent.memory.remember("Marek plays the tuba")]
        review = send("/forget " + " ".join(f"#{fact.id}" for fact in facts))["sheet"]
        assert len(agent.memory.known()) == 2
        assert submit(review)["say"].startswith("Erased: 2 facts")
        assert (agent.memory.known(), texts(agent), [*model.requests]) == ([], [], [])

        send("/etc/hosts is wrong")
        eventually(lambda: texts(agent) == ["/etc/hosts is wrong", "Noted."])
        assert send("/fork other")["thread"] == "other"
        assert texts(agent, "other") == texts(agent)

        model.will("It is right.")
        send("/retry")
        eventually(lambda: texts(agent) == ["/etc/hosts is wrong", "It is right."])
        agent.ask("And the other file?")
        branch = agent.threads.branches()[0].id
        by_button = served.client.post("/ui/threads/restore", data={"id": branch})
        assert by_button.json()["ask"].endswith("Go on?")
        question = send(f"/restore {branch}")["sheet"]
        assert len(texts(agent)) == 4
        submit(question)
        assert texts(agent) == ["/etc/hosts is wrong", "Noted."]


@pytest.mark.slow
def test_commands_typed_in_the_chat_box(model, open_agent, home):
    agent = open_agent(recall__effort="fast")
    agent.memory.remember(MARKUP)
    with serving(agent) as served, browsing(served) as page:
        box, dialog = page.get_by_label("Message", exact=True), page.get_by_role("dialog")

        def send(text):
            box.fill(text)
            box.press("Enter")

        send("/recal Anna")
        expect(page.locator(".et-toast")).to_contain_text("Try /recall")
        expect(box).to_have_value("/recal Anna")
        send("/recall What did Anna write on the wall?")
        expect(dialog).to_contain_text(MARKUP)
        page.keyboard.press("Escape")
        expect(box).to_be_focused()

        send("/etc/hosts is wrong")
        expect(page.locator(".et-message .et-body")).to_have_text(["/etc/hosts is wrong", "Noted."])
        send("/fork plan B")
        expect(page.get_by_role("heading", name="plan B", level=1)).to_be_visible()
        expect(box).to_have_value("")

        send("/forget onerror")
        dialog.get_by_role("button", name="Erase").click()
        expect(page.locator(".et-toast")).to_contain_text("Erased")
    assert len(texts(agent)) == 2 and files_holding(home, "onerror") == []
