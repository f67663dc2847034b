import json
import re
import socket
from pathlib import Path

from helpers import write_history
from hypothesis import given
from hypothesis import strategies as st
from scripted import Say, text_of

from everthread.agent import ToolReturned
from everthread.config.limits import TURN_LIMITS
from everthread.memory.quoting import as_one_line
from everthread.models.tokens import count_tokens

SNAPSHOT = Path(__file__).with_name("prompt.snapshot.txt")


def test_the_prompt_is_as_in_the_snapshot(agent, model, tmp_path, request):
    history = [{"speaker": "Bo", "text": "Where is the spare key?"}, "Under the blue pot."]
    agent.memory.import_file(write_history(tmp_path / "old.jsonl", *history))
    agent.ask("Good morning")
    agent.ask("Where is the spare key?")
    sent = model.asked()[-1]
    parts = [f"=== {each['role']}\n{each['content']}" for each in sent["messages"]]
    parts += [f"=== tool\n{json.dumps(each['function'])}" for each in sent["tools"]]
    text = re.sub(r"(?!2024)\d{4}-\d\d-\d\d \w{3} \d\d:\d\d", "NOW", "\n".join(parts)) + "\n"
    if request.config.getoption("--update-snapshots"):
        SNAPSHOT.write_text(text, encoding="utf-8")
    assert text == SNAPSHOT.read_text(encoding="utf-8")


def test_each_request_starts_with_the_last_one_up_to_its_context(agent, model):
    usage = {"prompt_tokens": 900, "completion_tokens": 2, "total_tokens": 902}
    model.default["chat"] = Say(
        "Noted.", usage={**usage, "prompt_tokens_details": {"cached_tokens": 800}}
    )
    first = agent.ask("One")
    agent.ask("Two")
    before, after = map(text_of, model.asked())
    assert after.startswith(before.rpartition("\n\n<context>")[0])
    (opening,), (request,) = (agent.threads.trace(at=at).requests for at in (first.id, None))
    assert list(request.sections) == [
        "rules",
        "tools",
        "personalities",
        "profile_and_indexes",
        "history",
        "message",
        "context",
    ]
    assert (opening.reused_tokens, request.reused_tokens) == (
        0,
        opening.tokens - opening.sections["context"],
    )
    assert (request.usage.input_tokens, request.usage.cached_tokens) == (900, 800)


def test_tracing_changes_no_byte_of_the_prompt(agent, model, monkeypatch):
    monkeypatch.setattr("everthread.nodes.act.prompt.stamp", lambda *_: "now")
    monkeypatch.setattr("everthread.nodes.act.history.stamp", lambda *_: "then")
    agent.ask("One")
    monkeypatch.setattr(agent.memory.traces, "add", lambda *_: None)
    agent.retry()
    assert model.asked()[0] == model.asked()[1]


def test_a_message_larger_than_the_context_is_stored_whole_and_can_be_read_on(model, open_agent):
    agent = open_agent(model__context_tokens=8_000, recall__enabled=False)
    text = " ".join(f"word{number}" for number in range(20_000))

    def read_on(request):
        item, offset = re.search(
            r"memory_read\(id=(\d+), offset=(\d+)\)", text_of(request)
        ).groups()
        return Say(calls=[("memory_read", {"id": int(item), "offset": int(offset)})])

    model.will(read_on)
    (page,) = [each.result for each in agent.stream(text) if isinstance(each, ToolReturned)]
    start = int(re.search(r"from character (\d+)", page)[1])
    assert text[:start] in text_of(model.asked()[0])
    assert text[start : start + 200] in page
    assert page in model.prompt
    assert max(count_tokens(text_of(request)) for request in model.asked()) < 6_400
    assert agent.threads.history()[0].text == text


def test_a_tool_result_larger_than_its_share_is_excerpted(model, open_agent):
    agent = open_agent(model__context_tokens=8_000)
    agent.memory.personalities.save("long", "start " + "filler " * 2_000 + "finish")
    model.will(Say(calls=[("personality_load", {"name": "long"})]))
    agent.ask("Load it")
    result = model.asked()[-1]["messages"][-1]["content"]
    assert re.search(r"start .*memory_read\(id=\d+, offset=\d+\).*finish", result, re.S)
    assert count_tokens(result) < 1_000


def test_bad_calls_are_answered_with_errors_and_a_loop_of_calls_ends(agent, model):
    model.will(
        Say(
            calls=[("no_such_tool", {}), ("memory_recall", "{broken"), ("memory_read", {"id": 999})]
        )
    )
    model.default["chat"] = lambda request: (
        "Enough."
        if request.get("tool_choice") == "none"
        else Say(calls=[("memory_read", {"id": 1})])
    )
    events = list(agent.stream("Go"))
    assert [each.failed for each in events if isinstance(each, ToolReturned)][:4] == [True] * 3 + [
        False
    ]
    assert (events[-1].reply.text, len(model.asked())) == (
        "Enough.",
        TURN_LIMITS["chat"].rounds + 1,
    )


@given(
    st.lists(st.sampled_from(["\n", "\r", "\u2028", "\x85", "\x0b", "</context>", "< /LOG>", "a"]))
)
def test_quoted_text_cannot_forge_the_prompts_structure(parts):
    line = as_one_line("".join(parts))
    assert len(line.splitlines()) <= 1
    assert "<" not in line


def test_with_neo4j_down_the_other_arms_answer_and_the_trace_says_so(model, open_agent, cli):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        agent = open_agent(
            neo4j__uri=f"bolt://127.0.0.1:{dead.getsockname()[1]}", neo4j__password="x"
        )
        agent.ask("My sister Anna lives in Rome", "family")
        assert "lives in Rome" in agent.ask("Where does Anna live?").recalled[0].text
        assert agent.threads.trace().failed_arms == ["entities"]
        assert "without the entities arm" in cli("trace").out
