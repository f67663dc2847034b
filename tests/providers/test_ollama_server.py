"""The stand-in for Ollama, with Ollama's own SDK as its client."""

import ollama
import pytest
from providers import Ollama
from scripted import Say

TOOLS = [{"type": "function", "function": {"name": "clock"}}]
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def server(start):
    server = start(Ollama)
    server.key = None
    return server


@pytest.fixture
def client(server):
    return ollama.Client(server.url)


def test_a_model_does_only_what_it_is_shown_to_do(server, client):
    can = {each.model: client.show(each.model).capabilities for each in client.list().models}
    assert can["nomic-embed-text:latest"] == ["embedding"]
    assert "tools" in can[server.model]
    assert "tools" not in can["gemma3:latest"]
    server.will(Say(calls=[("clock", {"zone": "UTC"})]))
    chunks = client.chat(server.model, HELLO, tools=TOOLS, stream=True)
    [call] = [call for chunk in chunks for call in chunk.message.tool_calls or ()]
    assert call.function.arguments == {"zone": "UTC"}
    with pytest.raises(ollama.ResponseError, match="does not support tools"):
        client.chat("gemma3", HELLO, tools=TOOLS)
    with pytest.raises(ollama.ResponseError, match="does not support chat"):
        client.chat("nomic-embed-text", HELLO)


def test_a_long_prompt_loses_its_start_in_silence_unless_the_request_makes_room(server, client):
    messages = [{"role": "user", "content": "first " * 4000}, *HELLO]
    assert client.chat(server.model, messages).message.content == "Noted."
    assert (server.prompt, len(server.truncated)) == ("Hello", 1)
    client.chat(server.model, messages, options={"num_ctx": 8192})
    assert server.prompt.startswith("first")
