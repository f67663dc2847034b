"""The contract, against real Ollama and llama.cpp, on each protocol that they serve."""

from datetime import UTC, datetime

import pytest
from llama_server import SMALL_MODEL, llama_server
from ollama_server import real_ollama  # noqa: F401
from recording_proxy import RecordingProxy
from toolkit import results

from everthread.agent import Text

RECALL = ("memory_recall", {"query": "gate code"})
SERVED = [
    *(("ollama", api) for api in ("ollama", "chat", "responses", "messages")),
    *(("llama.cpp", api) for api in ("chat", "responses", "messages")),
]


@pytest.fixture(autouse=True)
def still_clock(time_machine):
    """The prompt holds the time, and the small model's words change with every token of it."""
    time_machine.move_to(datetime(2031, 6, 14, 9, tzinfo=UTC), tick=False)


@pytest.fixture(scope="module")
def calling(request, tmp_path_factory):
    """For each program, the settings of a model that answers the owner by calling RECALL."""
    ollama = request.getfixturevalue("real_ollama")
    folder = tmp_path_factory.mktemp("llama")
    with ollama.calling(*RECALL) as name, llama_server(SMALL_MODEL, folder, 4096, RECALL) as url:
        common = {"context_tokens": 4096, "max_tokens": 60}
        yield {
            "ollama": {"name": name, "base_url": f"{ollama.url}/v1", **common},
            "llama.cpp": {"name": "small", "base_url": url, **common},
        }


@pytest.fixture
def talk_over(calling, open_agent):
    quick = {"recall__effort": "fast", "recall__arms": ["keyword"]}
    return lambda program, api, **more: open_agent(
        model={**calling[program], "api": api, **more}, **quick
    )


@pytest.mark.slow
def test_one_thread_calls_a_tool_on_every_protocol_of_both_servers(talk_over):
    for number, served in enumerate(SERVED):
        with talk_over(*served) as agent:
            if not number:
                agent.memory.remember("The gate code is 4417")
            events = list(agent.stream(f"Question {number}"))
            reply, trace = events[-1].reply, agent.threads.trace("main")
        assert "4417" in results(events)[0], served
        assert reply.text == "".join(each.text for each in events if isinstance(each, Text))
        # On this one, llama.cpp counts the input only in an event that LangChain does not read.
        is_counted = served != ("llama.cpp", "messages")
        assert {each.usage.reported for each in trace.requests} == {is_counted}, served


@pytest.mark.slow
@pytest.mark.parametrize(("program", "api"), [SERVED[0], SERVED[4]])
def test_a_prompt_that_the_server_cannot_hold_is_made_shorter(program, api, talk_over):
    # Digits take a token each, four times the estimate.
    agent = talk_over(program, api, tools=False, max_tokens=5)
    assert agent.ask("1234567890" * 450).text
    assert agent.threads.trace("main").requests[-1].tokens < 1_100


@pytest.mark.slow
@pytest.mark.parametrize("program", ["ollama", "llama.cpp"])
def test_setup_proves_a_tool_call(program, request, cli, tmp_path):
    locker = ("look_up_locker", {"person": "Ada"})
    if program == "ollama":
        ollama = request.getfixturevalue("real_ollama")
        with ollama.calling(*locker) as name:
            result = cli("setup", "--provider", program, "--base-url", ollama.url, "--model", name)
    else:
        with llama_server(SMALL_MODEL, tmp_path, calls=locker) as url:
            result = cli("setup", "--provider", program, "--base-url", url)
    assert "It called a tool" in result.out, result.err


def answers_the_demo(cli, proxy, *setup):
    connected = cli("setup", *setup, "--base-url", proxy.url, "--json").json
    cli("config", "set", "model.temperature", "0")
    demo = cli("demo")
    # So small a model's words differ between processors, so what it was shown is checked.
    assert b"I left the spare key with Marta in flat 3" in proxy.sent
    assert demo.code == 0 and demo.out.partition("What it answers:")[2].strip(), demo.err
    assert cli("doctor").code == 0
    return connected


def test_after_setup_the_demo_is_answered_with_memory_on_llama_cpp(cli, tmp_path):
    with llama_server(SMALL_MODEL, tmp_path) as url, RecordingProxy(url) as proxy:
        connected = answers_the_demo(cli, proxy, "--provider", "llama.cpp")
        cli("ask", "Hello"), cli("ask", "Thank you")
    assert (connected["context_tokens"], connected["tools"]) == (4096, False)
    usage = cli("trace", "--json").json["requests"][0]["usage"]
    assert usage["input_tokens"] > usage["cached_tokens"] > 20
    assert usage["cost"] == 0


def test_after_setup_the_demo_is_answered_with_memory_on_ollama(cli, real_ollama):  # noqa: F811
    where = ("--provider", "ollama", "--base-url", real_ollama.url)
    listed = {e["name"]: e["tools"] for e in cli("setup", *where, "--list", "--json").json}
    assert (listed[real_ollama.with_tools], listed[real_ollama.plain]) == (True, False)
    with RecordingProxy(real_ollama.url) as proxy:
        connected = answers_the_demo(
            cli, proxy, "--provider", "ollama", "--model", real_ollama.plain
        )
    assert (connected["context_tokens"], connected["tools"]) == (8192, False)
