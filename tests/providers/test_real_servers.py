"""What real Ollama and llama.cpp serve, asked with each protocol's own SDK."""

import json

import anthropic
import ollama
import openai
import pytest
from llama_server import SMALL_MODEL, llama_server
from providers import Ollama

pytestmark = pytest.mark.slow

SCHEMA = {"type": "object", "properties": {"zone": {"type": "string"}}}
CLOCK = {"name": "clock", "description": "Tells the time.", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": CLOCK}]
QUESTION = [{"role": "user", "content": "What time is it?"}]
CALL = ("clock", {"zone": "UTC"})


def call_made(api, url, model):
    if api == "ollama":
        [call] = ollama.Client(url).chat(model, QUESTION, tools=TOOLS).message.tool_calls
        return call.function.name, call.function.arguments
    if api == "messages":
        [call] = (
            anthropic.Anthropic(base_url=url, api_key="none")
            .messages.create(
                model=model,
                messages=QUESTION,
                max_tokens=60,
                tools=[{"name": "clock", "input_schema": SCHEMA}],
            )
            .content
        )
        return call.name, call.input
    client = openai.OpenAI(base_url=url, api_key="none")
    if api == "responses":
        tools = [{"type": "function", **CLOCK}]
        call = client.responses.create(model=model, input=QUESTION, tools=tools).output[-1]
    else:
        reply = client.chat.completions.create(model=model, messages=QUESTION, tools=TOOLS)
        call = reply.choices[0].message.tool_calls[0].function
    return call.name, json.loads(call.arguments)


def test_ollama_makes_a_call_on_four_protocols(real_ollama):
    with real_ollama.calling(*CALL) as model:
        made = [call_made(api, url, model) for api, url in real_ollama.urls.items()]
    assert made == [CALL] * 4


def test_llama_cpp_makes_a_call_on_three_protocols(tmp_path):
    with llama_server(SMALL_MODEL, tmp_path, calls=CALL) as url:
        urls = {"chat": url, "responses": url, "messages": url.removesuffix("/v1")}
        assert [call_made(api, url, "any") for api, url in urls.items()] == [CALL] * 3


def test_the_stand_in_for_ollama_refuses_and_cuts_as_ollama_does(real_ollama):
    def conduct(url, model):
        client, seen = ollama.Client(url), []
        for wrong in ({"tools": TOOLS}, {"think": True}, {"model": "absent"}):
            with pytest.raises(ollama.ResponseError) as refused:
                client.chat(**{"model": model, "messages": QUESTION, **wrong})
            seen.append((refused.value.status_code, refused.value.error.replace(model, "MODEL")))
        long = [{"role": "user", "content": "word " * 600}, *QUESTION]
        options = {"num_ctx": 256, "num_predict": 1}
        return seen, client.chat(model, long, options=options).prompt_eval_count < 30

    with Ollama() as stand_in:
        assert conduct(stand_in.url, "gemma3:latest") == conduct(real_ollama.url, real_ollama.plain)
