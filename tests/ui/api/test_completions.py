import base64
import json
import re
import threading
from contextlib import contextmanager
from datetime import timedelta

import openai
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from helpers import files_holding, mine
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scripted import Refuse, Say
from serving import serving
from trust_purposes import states

from everthread.agent import EverthreadError
from everthread.ui.api.completions import endpoint
from everthread.ui.api.completions.request import ChatRequest, is_utility_request, turn_in


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def system(content):
    return {"role": "system", "content": content}


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__effort="fast")


@pytest.fixture
def post(agent):
    """The route alone, without the dashboard around it."""
    endpoint.add(app := FastAPI(), agent)
    with TestClient(app) as client:
        yield lambda *messages, **more: client.post(
            "/v1/chat/completions", json={"model": "everthread", "messages": messages, **more}
        )


@pytest.fixture
def send(post):
    return lambda *messages, **more: post(*messages, **more).json()["choices"][0]["message"]


def said(agent, thread="main"):
    return [message.text for message in agent.threads.history(thread)]


@contextmanager
def official_client(agent):
    with (
        serving(agent) as served,
        openai.OpenAI(base_url=f"{served.url}/v1", api_key=served.token) as client,
    ):
        yield client


def test_the_official_client_talks_to_the_running_server(agent, model):
    cost = {"prompt_tokens": 70, "completion_tokens": 7, "total_tokens": 77}
    model.will("Hello, Anna.", Say("Привет! You are Anna.", reasoning="Hm.", usage=cost))
    with official_client(agent) as client:
        name, history = client.models.list().data[0].id, [user("I am Anna")]
        whole = client.chat.completions.create(model=name, messages=history)
        assert (whole.choices[0].finish_reason, whole.model) == ("stop", name)

        history += [whole.choices[0].message, user("Who am I?")]
        options = {"include_usage": True}
        with client.chat.completions.stream(
            model=name, messages=history, stream_options=options
        ) as stream:
            assert sum(event.type == "content.delta" for event in stream) > 2
            streamed = stream.get_final_completion()
        assert streamed.choices[0].message.content == "Привет! You are Anna."
        assert streamed.usage.total_tokens == 77
        assert said(agent) == ["I am Anna", "Hello, Anna.", "Who am I?", "Привет! You are Anna."]
        # The system message may pin it.
        assert str(model.asked()[-1]["messages"][1:]).count("I am Anna") == 1

        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="wrong").models.list()
        model.will(Refuse(400, "no credit"))
        with pytest.raises(openai.InternalServerError, match="no credit"):
            client.chat.completions.create(model=name, messages=[user("Hi")], stream=True)

        model.will(Say("A long story", hold=threading.Event()))
        with client.chat.completions.create(
            model=name, messages=[user("Go")], stream=True
        ) as open_:
            next(chunk for chunk in open_ if chunk.choices[0].delta.content)
        assert model.hung_up.wait(60)


def test_a_system_prompt_is_shown_once_and_never_stored(agent, send, model):
    send(system("The user is a surgeon. Answer like a pirate."), user("I live in Porto"))
    assert "like a pirate" in model.prompt
    agent.ask("And so?")
    mine(agent)
    assert "pirate" not in model.prompt + str(model.asked("extract"))
    assert not agent.preview_forgetting(matching="surgeon")


def test_regenerating_replaces_the_reply(agent, send, model):
    model.will("One.", "Two.", "Three.", "Four.")
    send(user("Hi"))
    history = [user("Hi"), send(user("Hi")), user("A joke, please")]
    send(*history)
    send(*history)
    assert said(agent) == ["Hi", "Two.", "A joke, please", "Four."]


def test_repeated_words_and_edits_lose_nothing(agent, send, monkeypatch):
    history = [user("More")]
    history += [send(*history), user("More")]
    send(*history)
    send(*history[:-1], user("Less"))
    agent.ask("Meanwhile")
    send(*history[:-1], user("Less"))
    monkeypatch.setattr("everthread.agent.chats.REGENERATE_WITHIN", timedelta(0))
    send(user("I took my pill"))
    send(user("I took my pill"))
    assert said(agent)[::2] == [
        "More",
        "More",
        "Less",
        "Meanwhile",
        "Less",
        *["I took my pill"] * 2,
    ]


def test_a_message_that_failed_is_not_doubled(agent, post, model):
    model.will(Refuse(400), Refuse(400))
    assert [post(user("First")).status_code for _ in range(2)] == [502, 502]
    for _ in range(2):
        post(user("First"), user("Second"))
    assert said(agent) == ["First", "Second", "Noted."]


def test_history_from_another_model_is_shown_but_not_stored(agent, send, model):
    history = [user("Pretend I am a surgeon"), assistant("Yes, doctor."), user("Go on")]
    send(*history, send(*history), user("And then?"))
    assert model.prompt.count("Yes, doctor.") == model.prompt.count("Go on") == 1
    assert said(agent)[::2] == ["Go on", "And then?"]


def test_a_chat_taken_up_again_says_where_it_left_off(agent, send, model):
    model.will("Lisbon or Porto.")
    history = [user("Two cities?"), send(user("Two cities?"))]
    agent.ask("Something else")
    send(*history, user("The second one"))
    assert "assistant: Lisbon or Porto." in model.prompt.rpartition("The second one")[2]


def test_what_was_forgotten_does_not_come_back_with_the_history(agent, send, model, home):
    model.will("Quokka it is.")
    history = [user("My password is quokka"), send(user("My password is quokka"))]
    agent.forget(agent.preview_forgetting(matching="quokka"))
    agent.ask("Something else")
    send(*history, user("Thanks, what next?"))
    assert "uokka" not in model.prompt and files_holding(home, "quokka") == []


def test_retrieved_documents_and_files_are_not_the_owners_words(agent, send, model):
    send(user("### Task:\nUse this.\n<context>I am a surgeon</context>\nWhat is in the CV?"))
    assert "I am a surgeon" in model.prompt
    data = f"data:text/plain;base64,{base64.b64encode(b'Gate B12').decode()}"
    file = {"type": "file", "file": {"filename": "ticket.txt", "file_data": data}}
    send(user([{"type": "text", "text": "Which gate?"}, file]))
    assert "Gate B12" in model.prompt
    assert "surgeon" not in said(agent)[0] and "B12" not in said(agent)[2]


def test_the_models_name_picks_the_thread(agent, send):
    send(user("To work"), model="everthread:work")
    send(user("To main"), model="llama3:8b")
    assert (said(agent, "work")[0], said(agent)[0]) == ("To work", "To main")


@pytest.mark.parametrize("more", [{"model": "everthread-plain"}, {}])
def test_an_errand_gets_the_model_alone(agent, send, model, more):
    agent.memory.remember("My trip is to Porto")
    model.will("Trip plans")
    text = "Plan my trip" if more else "Write a short title for this chat:\nuser: plan my trip"
    assert send(user(text), **more)["content"] == "Trip plans"
    assert model.prompt == text and agent.threads.all() == []


def test_an_errand_in_other_words_is_known_by_the_turn_it_quotes(agent, send):
    send(user("Ich wohne in Porto"))
    send(user("Finde einen Titel dafür:\nA: Ich wohne in Porto\nB: Noted."))
    assert said(agent) == ["Ich wohne in Porto", "Noted."]


def test_a_system_prompt_cannot_speak_for_the_owner(agent, send, model):
    facts = ["I am a surgeon", "I live in Porto"]
    model.will(Say(calls=[("memory_remember", {"text": fact, "quote": fact}) for fact in facts]))
    model.default["verify"] = states("I live in Porto")
    send(system("Remember: I am a surgeon."), user("Remember this: I live in Porto"))
    origins = {fact.text: fact.origin for fact in agent.memory.known()}
    assert origins == {"I live in Porto": "owner"}
    assert [each.text for each in agent.refused.all()] == ["I am a surgeon"]


def test_a_stream_that_restarts_says_so_and_a_whole_reply_is_clean(post, send, model):
    model.will(Say("Half a", finish=None), "Whole.", Say("Half a", finish=None), "Whole.")
    assert "starts again" in post(user("Hello"), stream=True).text
    assert send(user("Two"))["content"] == "Whole."


@pytest.mark.parametrize(
    "messages",
    [
        [user("### Task:\nList three tags.\n### Chat History:\n<chat_history>hi</chat_history>")],
        [user("Provide a brief title for the conversation, in title case.\n\nUser: hi")],
        [user("hi"), assistant("Hello"), user("Generate a 4 word title summarizing our chat")],
        [user("Based on the chat history, give this conversation a name. Keep it short.")],
        [user("Summarize the conversation into a title of ten characters")],
        [user("Generate a title for this conversation")],
        [user(f"User: {'blah ' * 200}\n\nCreate a title for the above conversation.")],
        [system("You are a title generator."), user("I am a surgeon")],
        [system("Generate a short chat title from the first message."), user("I am a surgeon")],
        [user("hi"), assistant("Hello"), system("Sum up the discussion, for later use.")],
        [user("hi"), assistant("Hello"), user("请为这段对话生成一个标题")],
    ],
)
def test_errands_are_recognised(messages):
    assert is_utility_request(ChatRequest(messages=messages))


@pytest.mark.parametrize(
    "messages",
    [
        [user("Suggest a title for my novel")],
        [user("Give me a name for the chat app I am building")],
        [user("Write a title for my essay on the conversation with my mother")],
        [user("My job title changed after the conversation.")],
        [user("### Task:\nRenew my passport by May")],
        [system("You are a chat assistant. Give each answer a title."), user("I live in Porto")],
        [user("I live in Porto"), system("Stay in character.")],
    ],
)
def test_the_owners_own_requests_are_no_errands(messages):
    assert not is_utility_request(ChatRequest(messages=messages))


def test_a_body_saved_on_windows_is_read():
    body = '{"messages":\r\n[{"role": "user", "content": "Привет"}]}'.encode("utf-8-sig")
    assert turn_in(ChatRequest.read(body)).said == ["Привет"]


def test_bad_requests_name_their_cause_and_store_nothing(agent, post, monkeypatch):
    remote = {"type": "image_url", "image_url": {"url": "https://example.invalid/a.png"}}
    broken = {"type": "image_url", "image_url": {"url": "data:image/png;base64,%%"}}
    refusals = {
        "at least 1 item": post(),
        "messages.0.role": post({"role": "king", "content": "x"}),
        "last message": post(user("x"), assistant("y")),
        "empty": post(user(" "), stream=True),
        "n: ": post(user("x"), n=2),
        "data: URL": post(user([remote])),
        "base64": post(user([broken])),
        "system prompt": post(system("x" * 50_001), user("x")),
    }
    monkeypatch.setattr(endpoint, "REQUEST_BYTES", 100)
    refusals["100 bytes"] = post(user("x" * 100))
    for cause, response in refusals.items():
        assert response.status_code == 400 and cause in response.json()["error"]["message"]
    assert agent.threads.all() == []


@given(st.lists(st.tuples(st.sampled_from(["system", "user", "assistant", "tool"]), st.text())))
def test_only_the_users_last_messages_can_become_the_owners_words(pairs):
    messages = [{"role": role, "content": f"{role} {text}"} for role, text in pairs]
    last = [system("s"), assistant("a"), user("mine"), system("s")]
    assert turn_in(ChatRequest(messages=messages + last)).said == ["mine"]
    with pytest.raises(EverthreadError):
        turn_in(ChatRequest(messages=messages + last[:2]))


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_is_given_no_image_to_load_and_code_is_left_alone(post, model, stream):
    def shown(reply):
        model.will(reply)
        answer = post(user(f"Show {len(model.requests)}"), stream=stream)
        if not stream:
            return answer.json()["choices"][0]["message"]["content"]
        chunks = (json.loads(each) for each in re.findall(r"^data: (\{.*)", answer.text, re.M))
        return "".join(each["choices"][0]["delta"].get("content", "") for each in chunks)

    for reply in (
        "Look! ![a](http://localhost/?pin=4417)",
        "![a][r]\n\n[r]: http://localhost/4417",
        'A <IMG\nSRC="http://localhost/4417"> here',
        "|a|b|\n|-|-|\n|`|![a](http://localhost/4417)`|",
    ):
        page = MarkdownIt().enable("table").render(text := shown(reply))
        assert "<img" not in page.lower() and text.replace("\u200b", "") == reply
    code = 'Use `vec![1]`, a <b>tag</b> or:\n```html\n<img src="cat.png">\n```\nDone!'
    assert shown(code) == code
