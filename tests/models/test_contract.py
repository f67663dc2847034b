"""What every protocol must do, against servers that refuse what their providers refuse."""

import asyncio
import io
import threading

import pytest
from isolation import IS_ISOLATED
from PIL import Image
from scripted import Refuse, Say
from toolkit import attended, call, results, with_mail

from everthread.agent import Attachment, EverthreadError, Incoming, Notice, Restarted, Text
from everthread.config.errors import ReplyWithheld
from everthread.config.models import PROGRAMS


def notices(events):
    return [each.text for each in events if isinstance(each, Notice)]


def test_a_turn_calls_tools_and_later_turns_go_on(server, talk_to):
    agent = talk_to(server)
    agent.memory.remember("The gate code is 4417")
    both = Say("Looking.", [("memory_recall", {"query": q}) for q in ("gate code", "код")], "Hmm.")
    server.will(both, call("memory_recall", query="gate"), "It is 4417.", "Bye.")
    assert agent.ask("What opens it?").text == "Looking.\n\nIt is 4417."
    assert len(found := server.asked()[-1].tool_results) == 3 and "4417" in found[0]
    assert agent.ask("Thanks").text == "Bye."
    assert "It is 4417." in server.prompt
    (spent,) = agent.memory.usage.by_day()
    billed = [each.usage for each in server.asked()]
    assert spent.output_tokens == sum(each.output for each in billed)
    assert spent.cached_tokens == sum(each.read for each in billed)
    assert server.refusals == []


def test_a_turn_goes_on_after_an_approval_though_its_prompt_has_changed(server, talk_to):
    agent = talk_to(server)
    sent = with_mail(agent)
    server.will(call("memory_recall", query="Ed"), call("send_mail", to="ed@example.org"))
    (approval,) = agent.ask(attended("Mail Ed")).approvals
    agent.memory.personalities.save("common", "Be brief.")
    agent.ask("Meanwhile, hello")
    server.will(call("memory_recall", query="mail"), "Mailed.")
    assert (agent.approvals.answer(approval.id).text, len(sent)) == ("Mailed.", 1)
    assert server.refusals == []


def test_a_turn_that_has_used_up_its_calls_still_gets_an_answer(server, talk_to):
    server.will(Say(calls=[("memory_recall", {"query": f"q{n}"}) for n in range(16)]), "Enough.")
    assert talk_to(server).ask("Search").text == "Enough."
    assert server.refusals == []


def test_a_wrong_key_is_one_sentence_and_is_not_tried_again(server, talk_to):
    with pytest.raises(EverthreadError, match=r"refused the API key .*everthread setup") as raised:
        talk_to(server, api_key="the-wrong-key").ask("Hello")
    assert not {"{", "[", "\n"} & set(str(raised.value)) and "the-wrong-key" not in str(
        raised.value
    )
    assert len(server.refusals) <= 3  # Ollama is also asked about the model.


@pytest.mark.parametrize("name", ["responses", "messages", "gemini", "ollama"])
def test_a_prompt_does_not_follow_a_redirect_to_another_host(name, start, talk_to):
    server, other = start(name), start(name)
    elsewhere = other.url.replace("127.0.0.1", "localhost")
    server.will(Refuse(307, headers={"location": elsewhere}))
    with pytest.raises(EverthreadError, match="redirects to another host"):
        talk_to(server).ask("Hello")
    assert not other.refusals and not other.asked()


def test_the_providers_delay_is_honoured_and_told(server, talk_to, monkeypatch):
    if server.settings["api"] in PROGRAMS:
        pytest.skip("The programs pass on when a plan's quota returns, and no other delay.")
    waits, sleep = [], asyncio.sleep

    async def noted(seconds):
        waits.append(seconds)
        await sleep(seconds)

    monkeypatch.setattr(asyncio, "sleep", noted)
    agent = talk_to(server)
    server.will(Refuse(429, "Slow down", {"Retry-After": "1"}), "Now.")
    (told,) = notices(agent.stream("Hello"))
    assert "Slow down" in told and "again in 1 s" in told and 1 in waits
    server.will(Refuse(429, "Quota", {"Retry-After": "1800"}))
    for _ in range(2):
        with pytest.raises(EverthreadError, match="Try again in 30 minutes"):
            agent.ask("Again")
    assert len(server.asked()) == 3


def test_a_cut_stream_starts_over_and_a_long_reply_says_that_it_was_cut(server, talk_to):
    server.will(Say("Half", finish=None))
    # Every later one, since Claude Code may ask for the rest before it is ended.
    server.default["chat"] = lambda asked: Say("Whole", finish="length")
    events = list(talk_to(server).stream("Hello"))
    shown = [(type(each), each.text) for each in events if isinstance(each, Text | Restarted)]
    assert shown == [(Text, "Half"), (Restarted, ""), (Text, "Whole")]
    assert "length limit" in notices(events)[-1]


def test_an_overflow_in_any_words_is_tried_shorter(server, talk_to):
    agent = talk_to(server)
    for number in range(3):
        agent.ask(f"Part {number}. " + "word " * 1200)
    server.default["chat"] = lambda asked: (
        Refuse(400, "上下文过长") if len(asked.text) > 12_000 else "Fits."
    )
    assert [agent.ask(text).text for text in ("And now?", "And then?")] == ["Fits.", "Fits."]


def test_a_stop_closes_the_stream_and_keeps_what_was_seen(server, talk_to):
    agent = talk_to(server)
    server.will(Say("So far, and then some more", hold=threading.Event()))

    async def stop_at_first_text():
        stream = agent.astream("Go on")
        while not isinstance(await anext(stream), Text):
            pass
        await stream.aclose()

    asyncio.run(stop_at_first_text())
    assert server.hung_up.wait(30)
    assert agent.ask("Next").text == "Noted."
    _, cut, *later = (message.text for message in agent.threads.history())
    assert cut.startswith("So far") and cut.endswith("…") and later == ["Next", "Noted."]


def test_settings_reach_the_request_and_keys_from_the_environment_do_not(
    server, talk_to, monkeypatch
):
    for name in ("ANTHROPIC_AUTH_TOKEN", "OLLAMA_API_KEY", "GOOGLE_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "meant-for-another-program")
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:9")
    extra = {
        "gemini": {"generationConfig": {"seed": 7654}},
        "ollama": {"options": {"seed": 7654}},
        "messages": {"metadata": {"user_id": "7654"}},
        "claude-code": {"metadata": {"user_id": "7654"}},
    }.get(server.settings["api"], {"user": "7654"})
    chosen = {"max_tokens": 3210, "reasoning_effort": "low", "headers": {"x-team": "blue"}}
    talk_to(server, tools=False, extra_body=extra, **chosen).ask("Hello")
    (asked,) = server.asked()
    sent = str({key: each for key, each in asked.body.items() if key not in ("messages", "input")})
    assert "'low'" in sent.lower()
    if server.settings["api"] != "codex":  # It has no setting for these.
        assert "3210" in sent and "7654" in sent
    assert asked.headers["x-team"] == "blue" and "another-program" not in str(asked.headers)


def test_an_image_reaches_a_model_that_sees(server, talk_to):
    Image.new("RGB", (64, 64), "red").save(picture := io.BytesIO(), "PNG")
    asked = Incoming("What is this?", [Attachment("red.png", picture.getvalue())])
    seeing = next(each for each in server.models if each.vision and each.kind == "chat")
    talk_to(server, name=seeing.name).ask(asked)
    assert server.asked()[-1].images and server.refusals == []


@pytest.mark.parametrize(
    "name", PROGRAMS if IS_ISOLATED else ["responses", "messages", "gemini", "chat-openai"]
)
def test_a_filtered_reply_is_told_and_not_tried_again(name, start, talk_to):
    (server := start(name)).will(Say(finish="content_filter"))
    with pytest.raises(ReplyWithheld, match="declined to answer"):
        talk_to(server).ask("Hello")
    assert len(server.asked()) == 1


def test_one_thread_goes_through_every_protocol_and_back(start, talk_to):
    names = ["chat-openrouter", "responses", "messages", "gemini", "ollama", "chat-deepseek"]
    servers = [start(name) for name in names]
    for number, server in enumerate(servers * 2):
        server.will(call("memory_recall", query=f"word{number}"), f"Reply {number}.")
        with talk_to(server) as agent:
            assert agent.ask(f"Turn {number}").text == f"Reply {number}."
        assert all(f"Reply {earlier}." in server.prompt for earlier in range(number))
        assert len(server.asked()[-1].tool_results) == number + 1
        assert server.refusals == []


@pytest.mark.parametrize("first", ["messages", pytest.param("gemini", marks=pytest.mark.slow)])
def test_a_turn_falls_back_between_two_tool_calls(first, server, start, talk_to):
    (failing := start(first)).will(call("memory_recall", query="one"), Refuse(503))
    failing.will(call("memory_recall", query="three"), "Done.")
    server.will(call("memory_recall", query="two"))
    events = list(talk_to(failing, retries=0, fallbacks=[server.settings]).stream("Go"))
    assert (events[-1].reply.text, len(results(events))) == ("Done.", 3)
    assert f"Falling back to {server.model}" in notices(events)[0]
    assert failing.refusals == server.refusals == []
