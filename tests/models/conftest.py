import pytest
from isolation import IS_ISOLATED
from providers import Anthropic, DeepSeek, Gemini, Ollama, OpenAI, OpenRouter

PROTOCOLS = {
    "responses": (OpenAI, "responses"),
    "messages": (Anthropic, "messages"),
    "gemini": (Gemini, "gemini"),
    "ollama": (Ollama, "ollama"),
    "chat-openai": (OpenAI, "chat"),
    "chat-deepseek": (DeepSeek, "chat"),
    "chat-openrouter": (OpenRouter, "chat"),
}
# The makers' real programs, which are started only where `test_programs.py` has shut them in.
PROGRAMS = {"claude-code": (Anthropic, "claude-code"), "codex": (OpenAI, "codex")}
if IS_ISOLATED:
    PROTOCOLS |= PROGRAMS


@pytest.fixture
def start():
    """Starts a strict server, by its name in PROTOCOLS. `settings` reach it."""
    started = []

    def start_(name):
        kind, api = PROTOCOLS[name]
        started.append(server := kind())
        server.key = "a-secret-key"
        server.settings = {
            "name": server.model,
            "base_url": server.url if api in PROGRAMS else server.urls[api],
            "api": api,
            "api_key": server.key,
        }
        return server

    yield start_
    for server in started:
        server.stop()


@pytest.fixture(params=PROGRAMS if IS_ISOLATED else PROTOCOLS)
def server(request, start):
    return start(request.param)


@pytest.fixture
def talk_to(open_agent):
    """Opens an agent on a server's model. Recall is by keywords, since the embedder is slow."""

    def open_(server, **model):
        quick = {"recall__effort": "fast", "recall__arms": ["keyword"]}
        return open_agent(model={**server.settings, **model}, **quick)

    return open_
