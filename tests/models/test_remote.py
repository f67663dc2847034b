import asyncio
import socket
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import Refuse, Say, text_of

from everthread.agent import EverthreadError, Reasoning, Restarted, Text
from everthread.config.models import Endpoint
from everthread.models.chat import Request
from everthread.models.registry import remote_model
from everthread.models.tokens import count_tokens, head_within


def said(agent):
    return [message.text for message in agent.threads.history()]


@pytest.mark.parametrize(
    "trouble",
    [
        Refuse(429, headers={"Retry-After": "0"}),
        Refuse(503),
        Say("Half a re", finish=None),
        Say(""),
    ],
)
def test_a_passing_fault_is_retried_and_nothing_is_doubled(agent, model, trouble):
    model.will(trouble, trouble, "Whole.")
    assert agent.ask("Hello").text == "Whole."
    assert said(agent) == ["Hello", "Whole."]


def test_a_cut_stream_tells_the_reader_to_start_over(agent, model):
    model.will(Say("Half", finish=None), "Whole.")
    events = [each for each in agent.stream("Hello") if isinstance(each, Text | Restarted)]
    assert [(type(each), each.text) for each in events] == [
        (Text, "Half"),
        (Restarted, ""),
        (Text, "Whole."),
    ]


def test_a_wrong_key_is_one_line_without_the_key_and_the_message_is_kept(model, open_agent, cli):
    model.key = "right-key"
    agent = open_agent(model__api_key="wrong-key", model__base_url=model.url)
    result = cli("ask", "Keep this")
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert "refused the API key" in result.err
    assert "wrong-key" not in result.err
    assert said(agent) == ["Keep this"]


def test_a_message_sent_again_after_a_dead_server_is_stored_once(model, open_agent, monkeypatch):
    with socket.socket() as dead, monkeypatch.context() as patch:
        dead.bind(("127.0.0.1", 0))
        patch.setenv("EVERTHREAD_MODEL__BASE_URL", f"http://127.0.0.1:{dead.getsockname()[1]}/v1")
        with pytest.raises(EverthreadError, match=r"cannot be reached.*Your message is saved"):
            open_agent().ask("Hello")
    agent = open_agent()
    agent.ask("Hello")
    assert said(agent) == ["Hello", "Noted."]


def test_a_silent_server_times_out(model, open_agent):
    model.default["chat"] = Say(hold=threading.Event())
    with pytest.raises(EverthreadError, match="did not answer within"):
        open_agent(model__timeout_seconds=0.3, model__retries=0).ask("Hello")


def test_a_failing_model_falls_back_only_to_those_listed(model, new_model, open_agent):
    spare, fast = new_model(), new_model()
    model.default["chat"] = Refuse(500)
    with pytest.raises(EverthreadError, match="500"):
        open_agent(fast_model__base_url=fast.url, fast_model__name="fast").ask("Hello")
    agent = open_agent(model__fallbacks=[{"name": "spare", "base_url": spare.url}])
    assert agent.ask("Hello").text == "Noted."
    assert (len(spare.requests), len(fast.requests)) == (1, 0)


def test_a_model_with_no_server_and_no_key_is_not_sent_to_openai(open_agent):
    with pytest.raises(EverthreadError, match="neither a base_url nor an api_key"):
        open_agent(model__name="llama").ask("Hello")


def test_context_too_long_shrinks_the_prompt_until_it_fits(model, open_agent):
    agent = open_agent(recall__enabled=False)
    for number in range(8):
        agent.ask(f"Part {number}. " + "word " * 1500)
    model.default["chat"] = lambda request: (
        Refuse(400, "the request exceeds the available context size")
        if len(text_of(request)) > 14_000
        else "Fits."
    )
    assert agent.ask("And now?").text == "Fits."
    assert said(agent)[-3:] == ["Noted.", "And now?", "Fits."]


def test_reasoning_and_thought_signatures_go_back_to_the_model_that_wrote_them(
    model, open_agent, monkeypatch
):
    model.will(Say(calls=[("memory_recall", {"query": "x"})], reasoning="Hmm.", signature="sig"))
    assert Reasoning("Hmm.") in list(open_agent().stream("Hello"))
    sent = model.asked()[-1]["messages"][-2]
    assert sent["reasoning_content"] == "Hmm."
    assert sent["tool_calls"][0]["extra_content"] == {"google": {"thought_signature": "sig"}}
    assert "model" not in sent
    monkeypatch.setenv("EVERTHREAD_MODEL__NAME", "another")
    open_agent().ask("Again")
    assert "memory_recall" in str(model.asked()[-1]["messages"][2])
    assert not {"Hmm.", "sig"} & set(str(model.asked()[-1]).split("'"))


def test_cache_markers_go_only_to_models_that_need_them(model, open_agent, monkeypatch):
    open_agent().ask("One")
    assert "cache_control" not in str(model.asked()[-1])
    monkeypatch.setenv("EVERTHREAD_MODEL__NAME", "anthropic/claude-x")
    open_agent().ask("Two")
    marked = [
        each["role"] for each in model.asked()[-1]["messages"] if "cache_control" in str(each)
    ]
    assert marked == ["system", "assistant"]


@given(st.text(max_size=300), st.integers(0, 80))
def test_a_head_is_a_start_of_the_text_within_its_budget(text, tokens):
    head = head_within(text, tokens)
    assert text.startswith(head)
    assert count_tokens(head) <= tokens
    assert head == text or count_tokens(text) > tokens


def test_a_stop_is_not_lost_when_it_meets_an_arriving_piece(model):
    async def stops(steps_later):
        remote, begun = remote_model(Endpoint(name="m", base_url=model.url)), asyncio.Event()
        model.will(Say("word " * 9, calls=[("f", {})] * 30, hold=(hold := threading.Event())))
        asked = Request([{"role": "user", "content": "Go"}])
        task = asyncio.create_task(remote.complete(asked, lambda *_: begun.set()))
        await begun.wait()
        for _ in range(steps_later):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=5)
        hold.set()
        await remote.close()
        return task.cancelled()

    assert all(asyncio.run(stops(steps)) for steps in range(8))
