"""The stand-in for Gemini, with Google's SDK as its client, and OpenAI's for its other layer."""

import openai
import pytest
from google import genai
from google.genai import errors, types
from providers import Gemini
from scripted import Refuse, Say

HELLO = types.UserContent("Hello")
RESULT = types.UserContent(types.Part.from_function_response(name="clock", response={"o": "12:00"}))
CALL = Say(calls=[("clock", {"zone": "UTC"})])


@pytest.fixture
def server(start):
    return start(Gemini)


@pytest.fixture
def client(server):
    with genai.Client(api_key="right", http_options={"base_url": server.url}) as client:
        yield client


@pytest.fixture
def compatible(server):
    return openai.OpenAI(base_url=server.urls["chat"], api_key="right", max_retries=0)


def test_a_call_of_this_turn_needs_its_signature_or_the_documented_dummy(server, client):
    server.will(CALL)
    config = {"tools": [{"function_declarations": [{"name": "clock"}]}]}
    first, *_ = client.models.generate_content_stream(
        model=server.model, contents=[HELLO], config=config
    )
    [part] = first.parts

    def go_on(signature, *later):
        call = types.ModelContent(part.model_copy(update={"thought_signature": signature}))
        contents = [HELLO, call, RESULT, *later]
        return client.models.generate_content(model=server.model, contents=contents).text

    assert go_on(part.thought_signature) == go_on(b"skip_thought_signature_validator") == "Noted."
    assert go_on(None, types.ModelContent("Noon."), HELLO) == "Noted."
    assert (server.asked()[0].tool_names, server.asked()[1].tool_results) == (["clock"], ["12:00"])
    with pytest.raises(errors.ClientError, match="missing a thought_signature"):
        go_on(None)
    with pytest.raises(errors.ClientError, match="Corrupted"):
        go_on(b"from another provider")


def test_its_list_has_pages_and_its_errors_have_details(server, client):
    listed = {model.name: model.input_token_limit for model in client.models.list()}
    assert (len(listed), listed[f"models/{server.model}"]) == (6, 1_048_576)
    with pytest.raises(errors.ClientError, match="function response parts"):
        client.models.generate_content(model=server.model, contents=[HELLO, RESULT])
    server.will(Refuse(429, headers={"Retry-After": "7"}))
    with pytest.raises(errors.ClientError, match="'retryDelay': '7s'"):
        client.models.generate_content(model=server.model, contents="Hello")
    server.key = "another"
    with pytest.raises(errors.ClientError, match=r"400 .*API_KEY_INVALID"):
        client.models.list()


def test_the_compatible_layer_wants_signatures_and_sends_errors_as_a_list(server, compatible):
    def ask(*messages):
        messages = [{"role": "user", "content": "Hello"}, *messages]
        reply = compatible.chat.completions.create(model=server.model, messages=messages)
        return reply.choices[0].message.to_dict()

    server.will(CALL)
    message = ask()
    result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "12:00"}
    assert ask(message, result)["content"] == "Noted."
    del message["tool_calls"][0]["extra_content"]
    with pytest.raises(openai.BadRequestError) as refused:
        ask(message, result)
    assert "thought_signature" in refused.value.response.json()[0]["error"]["message"]


def test_its_embeddings_have_no_index_zero_and_come_a_hundred_at_most(compatible):
    made = compatible.embeddings.create(model="gemini-embedding-001", input=["a", "b"])
    assert [each.index for each in made.data] == [None, 1]
    with pytest.raises(openai.BadRequestError) as refused:
        compatible.embeddings.create(model="gemini-embedding-001", input=["a"] * 101)
    assert "at most 100" in refused.value.response.text
