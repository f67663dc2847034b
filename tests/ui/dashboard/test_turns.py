"""Waiting messages, retries and notices, through the dashboard and the HTTP doors."""

import threading

import httpx
import pytest
from helpers import COMMAND, answers, eventually, free_port, running
from scripted import Refuse, Say
from serving import Served, browsing, serving
from toolkit import call

SECRET = "a-secret-of-some-length"


def texts(agent, thread="main"):
    return [each.text for each in agent.threads.history(thread)]


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__enabled=False, webhook__secret=SECRET)


def complete(served, *said, **more):
    roles = ("user", "assistant")
    messages = [{"role": roles[n % 2], "content": text} for n, text in enumerate(said)]
    return {"url": f"{served.url}/v1/chat/completions", "json": {"messages": messages, **more}}


def test_every_http_door_stores_a_message_while_the_model_hangs(agent, model):
    model.will(Say("Done.", hold=(go_on := threading.Event())))
    hook, as_hook = agent.settings.webhook.thread, {"Authorization": f"Bearer {SECRET}"}
    with serving(agent) as served:
        client = served.client
        client.post(f"/ui/chat/send?thread={hook}", data={"text": "one"})
        eventually(model.asked)
        for _ in range(2):
            client.post(f"/ui/chat/send?thread={hook}", data={"text": "two", "key": "k"})
        assert client.post("/webhook", content="three", headers=as_hook).status_code == 202
        request = complete(served, "four", model=f"everthread:{hook}", stream=True)
        with client.stream("POST", **request) as stream:
            lines = stream.iter_lines()
            assert "reasoning_content" in next(line for line in lines if "waits" in line)
            assert [each.text for each in agent.inbox.waiting()] == ["two", "three", "four"]
            go_on.set()
            assert "Noted." in "".join(lines)
    assert texts(agent, hook) == [
        "one",
        "Done.",
        "two",
        "Noted.",
        "three",
        "Noted.",
        "four",
        "Noted.",
    ]


def test_a_clients_regenerate_loses_neither_a_reply_nor_a_reminder(agent, model):
    with serving(agent) as served:
        served.client.post(**complete(served, "Hello"))
        model.will(Refuse(400))
        assert served.client.post(**complete(served, "Hello")).status_code == 502
        assert texts(agent) == ["Hello", "Noted."]
        model.will(call("schedule_add", text="Water the ferns", every="1d"))
        for _ in range(2):
            served.client.post(**complete(served, "Hello", "Noted.", "Remind me"))
    assert (len(agent.schedules.all()), texts(agent).count("Remind me")) == (1, 2)


def send(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


@pytest.mark.slow
def test_a_second_message_outlasts_a_reload_and_a_restart_of_the_server(agent, model, tmp_path):
    from playwright.sync_api import expect

    model.will(*[Say(hold=(go_on := threading.Event()), text="Done.")] * 2)
    port, token = free_port(), "a-token-of-some-length-for-the-test"
    agent.config.set("web.token", token)
    served = Served(f"http://127.0.0.1:{port}", token, None, None)
    (tmp_path / "list.txt").write_text("Buy quinces.")
    with running([*COMMAND, "serve", "--port", port], tmp_path):
        eventually(lambda: answers(f"{served.url}/healthz"), 180)
        with browsing(served) as page:
            send(page, "one")
            eventually(model.asked, 120)
            page.locator(".et-composer [type=file]").set_input_files(tmp_path / "list.txt")
            for text in ("two", "never mind"):
                send(page, text)
                expect(page.locator(".et-queued").last).to_contain_text(text)
            page.get_by_role("button", name="Withdraw").last.click()
            expect(page.locator(".et-queued")).to_have_count(1)
            page.reload()
            expect(page.locator(".et-queued")).to_contain_text("waiting for its turn")

            options = {"headers": served.headers, "trust_env": False, "timeout": 120}
            httpx.post(f"{served.url}/ui/settings/restart", **options).raise_for_status()
            eventually(lambda: len(model.asked()) == 2, 180)
            eventually(lambda: answers(f"{served.url}/healthz"), 180)
            page.reload()
            expect(page.locator(".et-queued")).to_contain_text("list.txt")
            go_on.set()
            said = page.locator(".et-message .et-body")
            expect(said).to_have_text(["one", "Done.", "two", "Noted."])
    assert "Buy quinces." in model.prompt and len(model.asked()) == 3


@pytest.mark.slow
def test_the_dashboard_asks_before_a_retry_and_restores_the_old_branch(agent, model):
    from playwright.sync_api import expect

    agent.ask("Hello")
    model.will(call("schedule_add", text="Water the ferns", every="1d"), "I will.")
    agent.ask("Remind me")
    before, questions, agreed = texts(agent), [], iter([False, True, True])

    def answer(dialog):
        questions.append(dialog.message)
        dialog.accept() if next(agreed) else dialog.dismiss()

    with serving(agent) as served, browsing(served) as page:
        page.on("dialog", answer)
        said, retry = page.locator(".et-messages .et-body"), page.get_by_label("Retry").first
        with page.expect_event("dialog"):
            retry.click()
        assert "2 later messages and 1 reminder" in questions[0] and len(model.asked()) == 3

        model.will(Refuse(400, "The model is asleep"))
        retry.click()
        expect(page.get_by_role("alert")).to_contain_text("The thread is as it was.")
        expect(said).to_have_text(before)

        model.will(Refuse(500), Say("Hi again.", hold=(go_on := threading.Event())))
        retry.click()
        expect(page.locator(".et-live .et-note")).to_contain_text("500")
        expect(said).to_have_text(before)
        go_on.set()
        expect(said).to_have_text(["Hello", "Hi again."])

        page.get_by_role("button", name="Earlier versions").click()
        page.get_by_text("4 messages, set aside").click()
        expect(page.locator(".et-sheet")).to_contain_text("I will.")
        page.get_by_role("button", name="Restore").click()
        expect(said).to_have_text(before)
    assert len(agent.schedules.all()) == 1
