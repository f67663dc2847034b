"""A coding agent uses its own tools through our OpenAI-compatible endpoint, on every provider."""

import json

import openai
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from scripted import Say

from everthread.ui.api.completions import endpoint

PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [
    {"type": "function", "function": {"name": "read", "description": "Reads.", "parameters": PATH}},
    {"type": "function", "function": {"name": "status"}},
]
ASKED = [{"role": "system", "content": "You code."}, {"role": "user", "content": "Fix it"}]
CALL = {"id": "c1", "type": "function", "function": {"name": "status", "arguments": ""}}
CALLED = {"role": "assistant", "content": None, "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "clean"}


def chat_with(agent):
    endpoint.add(app := FastAPI(), agent)
    http = TestClient(app)
    return openai.OpenAI(base_url="http://testserver/v1", api_key="k", http_client=http).chat


def test_a_clients_calls_come_back_and_its_results_reach_the_model(server, talk_to):
    chat = chat_with(agent := talk_to(server))
    page = 'Add <img src="a.png">.'
    server.will(Say("Looking.", [("read", {"path": "é.py"}), ("status", {})]), page)
    with chat.completions.stream(model="everthread", messages=ASKED, tools=TOOLS) as stream:
        (first,) = stream.get_final_completion().choices
    calls = first.message.tool_calls
    assert (first.message.content, first.finish_reason) == ("Looking.", "tool_calls")
    made = [(each.function.name, json.loads(each.function.arguments)) for each in calls]
    assert made == [("read", {"path": "é.py"}), ("status", {})]
    results = [{**RESULT, "tool_call_id": c.id, "content": f"Got {c.function.name}"} for c in calls]
    messages = [*ASKED, first.message.model_dump(), *results]
    (last,) = chat.completions.create(model="everthread", messages=messages, tools=TOOLS).choices
    assert (last.message.content, last.finish_reason) == (page, "stop")
    asked = server.asked()[-1]
    assert sorted(asked.tool_names) == ["read", "status"] and "You code." in asked.text
    assert "Got read" in asked.tool_results[0] and "Got status" in asked.tool_results[1]
    assert server.refusals == [] and agent.threads.all() == []


def test_a_named_tool_is_the_only_one_offered_and_a_named_thread_gets_the_agent(start, talk_to):
    create = chat_with(agent := talk_to(server := start("messages"))).completions.create
    server.will(Say(calls=[("status", {})]), "Hello.")
    answer = create(model="any", messages=ASKED, tools=TOOLS, tool_choice=TOOLS[1])
    assert answer.choices[0].message.tool_calls[0].function.name == "status"
    assert server.asked()[-1].tool_names == ["status"]
    create(model="everthread:main", messages=ASKED, tools=TOOLS)
    assert [each.text for each in agent.threads.history()] == ["Fix it", "Hello."]


def test_a_history_that_no_model_would_take_is_refused_with_its_cause(start, talk_to):
    create = chat_with(talk_to(server := start("chat-openai"))).completions.create
    server.context_limit = 1000
    for rest, cause in [
        ([RESULT], "follows no such call"),
        ([CALLED, ASKED[1]], "has no result"),
        ([CALLED], "The last message"),
        ([CALLED, {**RESULT, "content": "word " * 5000}], "smaller context"),
    ]:
        with pytest.raises(openai.BadRequestError, match=cause) as raised:
            create(model="everthread", messages=[*ASKED, *rest], tools=TOOLS)
    assert raised.value.code == "context_length_exceeded"
