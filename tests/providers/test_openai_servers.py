"""The stand-ins for OpenAI, DeepSeek and OpenRouter, with OpenAI's SDK as their client."""

import openai
import pytest
from providers import DeepSeek, OpenAI, OpenRouter
from scripted import Say

CLOCK = {"name": "clock", "parameters": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": CLOCK}]
HELLO = [{"role": "user", "content": "Hello"}]
CALL = Say(calls=[("clock", {"zone": "UTC"})], reasoning="The clock will know the time.")


@pytest.fixture
def connect(start):
    def connect_(kind):
        server = start(kind)
        return server, openai.OpenAI(base_url=server.url, api_key="right", max_retries=0)

    return connect_


def result_of(message):
    return {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "12:00"}


def test_without_storage_reasoning_is_taken_back_only_with_its_encrypted_content(connect):
    server, client = connect(OpenAI)
    server.will(CALL, "Noon.")
    options = {"model": server.model, "store": False, "tools": [{"type": "function", **CLOCK}]}
    with client.responses.stream(input=HELLO, reasoning={"summary": "auto"}, **options) as stream:
        response = list(stream)[-1].response
    openai.types.responses.Response.model_validate(response.to_dict())
    reasoning, call = response.output
    made = call.model_dump(include={"type", "call_id", "name", "arguments"})
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "12:00"}

    def go_on(*items):
        return client.responses.create(input=[*HELLO, *items], **options)

    assert go_on(reasoning.to_dict(), made, result).output_text == "Noon."
    assert server.asked()[-1].tool_results == ["12:00"]
    with pytest.raises(openai.NotFoundError, match="not persisted"):
        go_on({**reasoning.to_dict(), "encrypted_content": None}, made, result)
    with pytest.raises(openai.BadRequestError, match="could not be verified"):
        go_on({**reasoning.to_dict(), "encrypted_content": "AAAA"}, made, result)
    with pytest.raises(openai.BadRequestError, match="No tool output"):
        go_on(made)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"tools": TOOLS}, "set reasoning_effort to 'none'"),
        ({"tools": TOOLS * 129, "reasoning_effort": "none"}, "maximum length 128"),
        ({"model": "gpt-5.5-pro"}, "only supported in v1/responses"),
        ({"model": "whisper-1"}, "not a chat model"),
        ({"max_tokens": 9}, "max_completion_tokens"),
        ({"extra_body": {"cache_control": {}}}, "Unknown parameter: 'cache_control'"),
        ({"extra_headers": {"Authorization": "Bearer wrong"}}, "401 - Incorrect API key"),
    ],
)
def test_chat_refuses_what_openai_refuses(connect, options, reason):
    server, client = connect(OpenAI)
    with pytest.raises(openai.APIStatusError, match=reason):
        client.chat.completions.create(**{"model": server.model, "messages": HELLO, **options})


def test_openai_caches_only_at_breakpoints(connect):
    server, client = connect(OpenAI)

    def cached(question, now=0, **marker):
        server.clock = lambda: now
        parts = [
            {"type": "input_text", "text": "word" * 2000, **marker},
            {"type": "input_text", "text": question},
        ]
        reply = client.responses.create(
            model=server.model, input=[{"role": "user", "content": parts}]
        )
        details = reply.usage.input_tokens_details
        return details.cached_tokens, details.cache_write_tokens

    marked = {"prompt_cache_breakpoint": {"mode": "explicit"}}
    assert [cached("a"), cached("b")] == [(0, 2001), (0, 2001)]
    assert [cached("c", **marked), cached("d", 1799, **marked)] == [(0, 2001), (2000, 1)]
    assert cached("e", 3600, **marked) == (0, 2001)


def test_deepseek_wants_all_the_reasoning_of_a_turn_that_used_a_tool(connect):
    server, client = connect(DeepSeek)
    server.will(CALL, "Noon.")

    def ask(*messages):
        reply = client.chat.completions.create(
            model=server.model, messages=[*HELLO, *messages], tools=TOOLS
        )
        return reply.choices[0].message.to_dict()

    call = ask()
    answer = ask(call, result_of(call))
    assert ask(call, result_of(call), answer, *HELLO)["content"] == "Noted."
    with pytest.raises(openai.BadRequestError, match="must be passed back"):
        ask(call, result_of(call), {"role": "assistant", "content": "Noon."}, *HELLO)


def test_openrouter_takes_back_reasoning_only_when_its_fragments_are_merged(connect):
    server, client = connect(OpenRouter)
    server.will(CALL, "Noon.")
    options = {"model": server.model, "tools": TOOLS}
    chunks = client.chat.completions.create(messages=HELLO, stream=True, **options)
    deltas = [chunk.choices[0].delta.to_dict() for chunk in chunks]
    fragments = [each for delta in deltas for each in delta.get("reasoning_details", ())]
    call = next(delta["tool_calls"][0] for delta in deltas if "tool_calls" in delta)

    def go_on(details):
        message = {"role": "assistant", "tool_calls": [call], "reasoning_details": details}
        messages = [*HELLO, message, result_of(message)]
        return client.chat.completions.create(messages=messages, **options).choices[0].message

    with pytest.raises(openai.BadRequestError, match="Provider returned error") as refused:
        go_on(fragments)
    assert "Invalid `signature`" in refused.value.body["metadata"]["raw"]
    assert go_on([{**fragments[-1], "text": CALL.reasoning}]).content == "Noon."


def test_a_low_balance_at_openrouter_pays_only_for_a_bounded_reply(connect):
    server, client = connect(OpenRouter)
    server.affordable_tokens = 9000
    assert client.chat.completions.create(model=server.model, messages=HELLO, max_tokens=8000)
    with pytest.raises(openai.APIStatusError, match="402"):
        client.chat.completions.create(model=server.model, messages=HELLO)
