"""Where one provider or server differs from the rest."""

import json
import threading
from email.utils import formatdate
from time import time
from typing import get_args

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from providers import ChatServer, Gemini
from scripted import Refuse, Say, text_of
from toolkit import call, results

from everthread.agent import EverthreadError, Notice
from everthread.config.models import API_NAMES, Endpoint, ProviderName
from everthread.models.encoders import ServedEmbedder
from everthread.models.failures import explain
from everthread.models.providers import PROVIDERS, api_of
from everthread.models.registry import APIS
from everthread.models.think_tags import ThinkingSplitter


@pytest.mark.parametrize(
    ("url", "api"),
    [
        (None, "responses"),
        ("https://api.openai.com/v1", "responses"),
        ("https://api.anthropic.com/v1/", "messages"),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "gemini"),
        ("http://attic.lan:11434/v1", "ollama"),
        ("https://openrouter.ai/api/v1", "chat"),
        ("https://api.anthropic.com.example.org/v1", "chat"),
    ],
)
def test_the_protocol_follows_from_the_address(url, api):
    assert api_of(Endpoint(base_url=url)) == api


@pytest.mark.parametrize("name", ["messages", "gemini", "ollama"])
def test_the_address_of_a_compatible_layer_reaches_the_providers_own_api(name, start, talk_to):
    server = start(name)
    talk_to(server, base_url=server.urls["chat"]).ask("Hello")
    assert server.asked()[-1].api == name


def test_a_plug_in_adds_a_protocol(home, open_agent, cli):
    (home / "plugins").mkdir(parents=True)
    (home / "plugins" / "echo_api.py").write_text(
        "from langchain_core.messages import AIMessageChunk\n"
        "from everthread.models.remote import RemoteModel\n"
        "class Echo(RemoteModel):\n"
        "    async def stream(self, request, messages):\n"
        "        done = {'normalized_finish_reason': 'stop'}\n"
        "        yield AIMessageChunk(f'I am {self.name}.', response_metadata=done)\n"
        "    async def close(self): ...\n"
    )
    agent = open_agent(model={"name": "echo", "api": "echo_api:Echo"}, recall__enabled=False)
    assert agent.ask("Who?").text == "I am echo."
    assert "chat, responses, messages" in cli("config", "set", "model.api", "olama").err
    assert "'llama.cpp'" in cli("config", "set", "model.provider", "olama").err


def test_the_settings_know_every_protocol_and_provider():
    assert ((*APIS,), (*PROVIDERS,)) == (API_NAMES, get_args(ProviderName))


@pytest.mark.parametrize("name", ["chat-openai", "responses"])
def test_an_address_works_without_its_v1(name, start, talk_to):
    server = start(name)
    assert talk_to(server, base_url=server.url.removesuffix("/v1")).ask("Hello").text == "Noted."


def test_deepseek_gets_back_the_reasoning_of_a_reply_that_used_a_tool(start, talk_to):
    agent = talk_to(server := start("chat-deepseek"))
    server.will(call("memory_recall", query="x"), Say("Found.", reasoning="So it is."))
    agent.ask("One"), agent.ask("Two")
    assert server.asked()[-1].body["messages"][-2]["reasoning_content"] == "So it is."


@pytest.mark.parametrize("name", ["messages", "responses", "gemini", "chat-openrouter"])
def test_signed_reasoning_goes_back_within_the_turn(name, start, talk_to):
    server = start(name)
    signatures, sign = [], server.sign
    server.sign = lambda *facts: signatures.append(sign(*facts)) or signatures[-1]
    server.will(call("memory_recall", query="a"), call("memory_recall", query="b"), "Done.")
    talk_to(server).ask("Go")
    sent = json.dumps(server.asked()[-1].body).replace("-", "+").replace("_", "/")
    assert sum(each in sent for each in set(signatures)) == 2 and server.refusals == []


def test_a_low_balance_is_met_with_a_limit_on_the_reply(start, talk_to):
    server = start("chat-openrouter")
    server.affordable_tokens = 20_000
    assert talk_to(server).ask("Hello").text == "Noted."
    server.affordable_tokens = 10
    with pytest.raises(EverthreadError, match="needs more credit"):
        talk_to(server, provider="openrouter").ask("Again")


def test_parallel_calls_with_empty_ids_each_run(open_agent):
    with ChatServer() as server:
        server.empty_call_ids = True
        server.will(Say(calls=[("memory_recall", {"query": q}) for q in "ab"]))
        agent = open_agent(model={"name": server.model, "base_url": server.url})
        found = results(agent.stream("Go"))
    assert len(found) == 2 and "Error" not in str(found) and server.refusals == []


def test_geminis_compatible_layer_is_understood(start, talk_to):
    server = start("gemini")
    layer = {"api": "chat", "base_url": server.urls["chat"]}
    server.will(Say(calls=[("memory_recall", {"query": q}) for q in "ab"]))
    assert len(results(talk_to(server, **layer).stream("Go"))) == 2
    server.will(Refuse(429, "Quota is spent", {"Retry-After": "600"}))
    with pytest.raises(EverthreadError, match=r"\(429: Quota is spent\). Try again in 10 minutes"):
        talk_to(server, **layer).ask("Again")
    assert server.refusals == []


def test_geminis_embeddings_come_in_order_however_many():
    with Gemini() as server:
        embedder = ServedEmbedder("gemini-embedding-001", server.urls["chat"], "key")
        vectors = embedder.run([f"text {number}" for number in range(230)])
        assert len(vectors) == 230 and (vectors[200] == embedder.run(["text 200"])[0]).all()


@pytest.mark.parametrize(
    "headers",
    [
        lambda: {"retry-after": "40"},
        lambda: {"retry-after-ms": "40000"},
        lambda: {"retry-after": formatdate(time() + 40, usegmt=True)},
    ],
)
def test_a_delay_is_read_in_each_form(headers):
    request = httpx.Request("POST", "http://localhost")
    response = httpx.Response(503, headers=headers(), text="<h1>Busy</h1>", request=request)
    error = httpx.HTTPStatusError("", request=request, response=response)
    failure = explain(error, Endpoint(), "It", 1)
    assert failure.retry_after == pytest.approx(40, abs=5) and "(503: Busy)" in str(failure)


def test_a_refusal_that_is_not_about_length_leaves_the_context_as_it_was(model, open_agent):
    agent = open_agent(recall__enabled=False)
    for number in range(3):
        agent.ask(f"Part {number}. " + "word " * 1200)
    model.default["chat"] = Refuse(400, "Unknown parameter")
    with pytest.raises(EverthreadError, match="400: Unknown parameter"):
        agent.ask("And now?")
    model.will("Yes.")
    agent.ask("Better?")
    assert "Part 0." in model.prompt and len(model.asked()) < 10


def test_silence_time_outs_and_retries_are_each_told(model, open_agent, monkeypatch):
    monkeypatch.setattr("everthread.models.retrying.FIRST_NOTICE_SECONDS", 0.01)
    model.will(Say(hold=threading.Event()), "At last.")
    agent = open_agent(model__timeout_seconds=2, recall__enabled=False)
    told = [each.text for each in agent.stream("Hello") if isinstance(each, Notice)]
    assert told[0].startswith("Still waiting for scripted")
    assert any("did not answer within 2 seconds. Trying again" in each for each in told)
    assert "Hello" in text_of(model.asked()[-1])


TAGGED = {
    " <think>a < b</think>\n\nUse <think> tags.": "Use <think> tags.",
    "<thought>hm</thought>Yes.": "Yes.",
    "<thinking>hm</thinking>\n<final>Yes.</final>": "Yes.",
    "<think>hm<final>Yes.</final>": "Yes.",
    "<final>Yes.</final>": "Yes.",
    "Let me see.\n</think>\n\nYes.": "Yes.",
    "hm</think>Yes.": "Yes.",
    "<think>It is Tuesday.": "It is Tuesday.",
    "End it with </think>, or `</think>`.": "End it with </think>, or `</think>`.",
    "```\n</think>\n```": "```\n</think>\n```",
    "Write <think>\nx\n</think> so.": "Write <think>\nx\n</think> so.",
    "a <b> c <": "a <b> c <",
}


@given(st.lists(st.integers(0, 48)))
def test_thinking_is_told_from_the_reply_wherever_the_stream_is_cut(cuts):
    for whole, reply in TAGGED.items():
        shown = []

        def show(kind, text, shown=shown):
            shown[:] = [] if kind == "restart" else [*shown, text] if kind == "text" else shown

        splitter = ThinkingSplitter(show)
        bounds = [0, *sorted(cuts), 99]
        for start, stop in zip(bounds, bounds[1:], strict=False):  # noqa: RUF007
            splitter.feed(whole[start:stop])
        assert splitter.finish() == "".join(shown) == reply
