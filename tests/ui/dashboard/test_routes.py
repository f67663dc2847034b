import json
import logging
import threading

import pytest
from helpers import eventually, files_holding, write_history
from scripted import Refuse, Say
from serving import feed, serving


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__effort="fast")


@pytest.fixture
def client(agent):
    with serving(agent) as served:
        yield served.client


def texts(agent, thread="main"):
    return [each.text for each in agent.threads.history(thread)]


def refusal(answer):
    assert answer.status_code == 400, answer.text
    return answer.json()["error"]["message"]


def test_a_call_that_did_not_run_is_marked_in_the_stored_reply(client, agent, model):
    change = ("config_write", {"key": "search.engine", "value": "off"})
    model.will(Say(calls=[("config_read", {"key": "timezone"}), change]))
    reply = agent.ask("Turn the search off")
    with feed(client, "chat") as until:
        html = until(lambda state: "messages" in state)["messages"]["html"][reply.id]
    read, written = html.split("<code>config_write</code>")
    assert ">refused<" in written and "et-badge" not in read


def test_a_thread_of_another_year_is_listed_with_its_year(client, agent, tmp_path):
    line = {"id": "1", "time": "2019-03-14T12:00:00Z", "speaker": "Anna", "text": "Hello"}
    (history := tmp_path / "old.jsonl").write_text(json.dumps(line), encoding="utf-8")
    agent.memory.import_files([history], wait=False)
    with feed(client, "chat") as until:
        assert "Mar 2019" in until(lambda state: "threads" in state)["threads"]


def test_a_turn_outlives_its_request_and_a_late_page_joins_it(client, agent, model):
    hold = threading.Event()
    model.will(Say("The first half", hold=hold))
    for _ in range(2):  # The second time is a repeat after a lost answer.
        client.post("/ui/chat/send", data={"text": "one\r\ntwo", "key": "k"}).raise_for_status()
        if not hold.is_set():
            with feed(client, "chat") as until:
                assert until(lambda state: "first half" in state["draft"])["busy"]
                hold.set()
                until(lambda state: not state["busy"])
    assert texts(agent) == ["one\ntwo", "The first half"]


def test_mistakes_are_refused_in_one_line(client, agent, monkeypatch):
    assert "empty" in refusal(client.post("/ui/chat/send", data={"text": " "}))
    assert "no agent named" in refusal(client.get("/ui/threads/new?agent=nobody"))
    assert "cannot name" in refusal(client.get("/ui/threads/new?agent=../.."))
    assert "one line" in refusal(client.post("/ui/threads/new", data={"name": "a\nb"}))
    assert "web.colours" in refusal(
        client.post("/ui/settings/theme", data={"theme": "accent", "accent": "red;}"})
    )
    assert refusal(client.get("/ui/memory/why?id=nonsense"))
    assert refusal(client.post("/ui/chat/answer", data={"id": 7, "decision": "once"}))
    monkeypatch.setattr("everthread.ui.dashboard.routes.chat.SENT_BYTES", 100)
    assert "at most" in refusal(client.post("/ui/chat/send", data={"text": "x" * 200}))
    assert agent.threads.all() == []


def test_a_message_that_was_not_stored_is_never_acknowledged(client, agent, monkeypatch):
    monkeypatch.setattr("everthread.record.submissions.add", lambda *_: 1 / 0)
    assert client.post("/ui/chat/send", data={"text": "Hello"}).status_code == 500
    assert texts(agent) == []


def test_a_failed_turn_shows_its_cause_and_can_be_tried_again(client, agent, model):
    model.will(Refuse(400, "The model is asleep"))
    with feed(client, "chat") as until:
        client.post("/ui/chat/send", data={"text": "Hello?"})
        state = until(lambda state: "asleep" in state["problem"])
        client.post("/ui/chat/retry", data={"id": state["messages"]["ids"][-1]})
        until(lambda state: len(state["messages"]["ids"]) == 2 and not state["problem"].strip())
    assert texts(agent) == ["Hello?", "Noted."]


def test_a_long_thread_comes_by_pages_with_no_gap(client, agent, tmp_path):
    agent.memory.import_file(write_history(tmp_path / "main.jsonl", *map("n{}".format, range(45))))
    with feed(client, "chat") as until:
        page = until(lambda state: True)["messages"]
    older = client.get("/ui/chat/older", params={"before": page["ids"][0]}).json()
    assert (len(page["ids"]), page["more"], older["more"]) == (30, True, False)
    assert ">n14<" in older["html"] and ">n15<" in page["html"][page["ids"][0]]


def test_what_another_process_says_appears(client, open_agent):
    with feed(client, "chat") as until:
        until(lambda state: True)
        open_agent().say("Time for the dentist.")
        until(lambda state: "dentist" in str(state["messages"]["html"]))


def test_forget_reaches_the_uploads_the_logs_and_what_the_server_holds(
    client, agent, model, open_agent, home
):
    model.will(Say("Sure.", reasoning="They said zanzibar"))
    agent.ask("Think of an island.")
    agent.ask("My password is zanzibar.", "other")
    client.post("/gradio_api/upload", files={"files": ("a.txt", b"zanzibar")}).raise_for_status()
    logging.getLogger("everthread.tools.hooks").warning("A hook choked on zanzibar.")

    def shown():
        found = []
        for name in ("chat", "logs"):
            with feed(client, name) as until:
                found.append("zanzibar" in str(until(lambda state: True)))
        return found

    assert shown() == [True, True] and "a.txt" in files_holding(home, "zanzibar")
    elsewhere = open_agent()
    elsewhere.forget(elsewhere.preview_forgetting(matching="zanzibar"))
    assert shown() == [False, False] and files_holding(home, "zanzibar") == []


def test_a_sent_file_is_a_download_and_a_link_in_its_place_is_refused(client, agent):
    page = agent.home.workspace / "page.html"
    page.write_text("<script>1</script>", encoding="utf-8")
    address = f"/ui/chat/file?id={agent.say('Here.', files=[page]).id}&number=0"
    assert client.get(address).headers["content-disposition"].startswith("attachment")
    page.unlink()
    page.symlink_to(agent.home.record)
    assert "no longer there" in refusal(client.get(address))


def test_each_agent_has_its_own_threads(client, agent, open_agent):
    assert client.post("/ui/agents", data={"name": "work", "clone": "nothing"}).json()["agent"]
    client.post("/ui/chat/send?agent=work", data={"text": "Hello"}).raise_for_status()
    work = open_agent(agent="work")
    eventually(lambda: texts(work) == ["Hello", "Noted."])
    assert agent.threads.all() == []


def test_a_hidden_secret_is_neither_shown_nor_saved_over_the_real_one(client, configure, home):
    configure(fast_model__api_key="sk-real")
    assert "sk-real" not in client.get("/ui/settings/value?key=fast_model.api_key").text
    refusal(
        client.post("/ui/settings/value", data={"key": "fast_model.api_key", "value": "*" * 10})
    )
    assert files_holding(home, "sk-real") == ["config.toml"]
