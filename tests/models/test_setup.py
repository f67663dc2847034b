"""`setup`, the dashboard and `doctor` ask the server, and prove a model before they rely on it."""

import re

import pytest
from scripted import Refuse, Say
from serving import serving
from toolkit import offered

from everthread.agent import Notice

PROVIDERS = {
    "openai": ("responses", "gpt-5.6-terra", "gpt-6-luna"),
    "anthropic": ("messages", "claude-sonnet-5-6", "claude-haiku-5-5"),
    "gemini": ("gemini", "gemini-3.8-flash", "gemini-3.5-flash-lite"),
    "openrouter": ("chat-openrouter", "anthropic/claude-sonnet-5.6", "anthropic/claude-haiku-5.5"),
    "deepseek": ("chat-deepseek", "deepseek-v4-pro", "deepseek-flash"),
    "ollama": ("ollama", "llama3.2:latest", None),
}


def uses_the_tool(asked):
    if asked.tool_names != ["look_up_locker"]:
        return "Noted."
    return "".join(asked.tool_results) or Say(calls=[("look_up_locker", {"person": "Ada"})])


@pytest.fixture
def connect(start, cli, configure):
    def connect_(provider, *options, server=None, key=None):
        if not server:
            server = start(PROVIDERS[provider][0])
            server.default["chat"] = uses_the_tool
        configure(recall__enabled=False)
        given = ("--provider", provider, "--base-url", server.settings["base_url"], "--key-stdin")
        return server, cli("setup", *given, "--json", *options, stdin=key or server.key)

    return connect_


def model_checks(cli):
    result = cli("doctor")
    return result.code, result.out


@pytest.mark.parametrize("provider", PROVIDERS)
def test_setup_suggests_listed_models_and_proves_them_with_a_tool(provider, connect, cli):
    server, result = connect(provider)
    assert (result.json["model"], result.json["fast_model"]) == PROVIDERS[provider][1:]
    assert result.json["notes"][0].startswith("It called a tool")
    assert cli("ask", "Hello").out == "Noted.\n"
    assert "memory_remember" in server.asked()[-1].tool_names
    assert (cli("doctor").code, server.refusals) == (0, [])
    server.key = "another-key"
    code, said = model_checks(cli)
    assert code == 1 and "refused the API key" in said


def test_the_context_size_is_the_servers(connect):
    assert connect("anthropic")[1].json["context_tokens"] == 1_000_000


def test_ollama_is_recognised_at_any_address(connect, start):
    assert connect("other", server=start("ollama"))[1].json["api"] == "ollama"


def test_an_unlisted_name_is_told_and_gets_the_only_models_size(new_model, cli):
    connected = cli("setup", "--base-url", new_model().url, "--model", "typo", "--json").json
    assert connected["context_tokens"] == 64_000 and "not list typo" in str(connected["notes"])


def test_a_retired_model_is_refused_with_the_names_of_live_ones(connect, cli, home):
    server, result = connect("anthropic", "--model", "claude-sonnet-4-5")
    assert result.code == 1 and "lists these for chat: claude-sonnet-5-6" in result.err
    assert "claude" not in (home / "config.toml").read_text()
    connect("anthropic", "--model", "claude-haiku-4-5-20251001", server=server)
    assert "shuts claude-haiku-4-5-20251001 down" in cli("doctor").out
    server.models = [each for each in server.models if "haiku" not in each.name]
    assert cli("doctor").code == 1


def test_only_models_that_can_chat_are_listed(connect):
    for provider in ("openai", "gemini", "ollama"):
        server, result = connect(provider, "--list")
        live = {each.name for each in server.models if each.kind == "chat" and not each.retired}
        assert {each["name"] for each in result.json} == live


def test_a_server_with_only_an_embedding_model_gets_no_suggestion(connect, start):
    server = start("ollama")
    server.models = [each for each in server.models if each.kind == "embedding"]
    assert "lists no model that can chat" in connect("ollama", server=server)[1].err


@pytest.mark.parametrize(
    ("provider", "name"), [("ollama", "gemma3"), ("openrouter", "gryphe/mythomax-l2-13b")]
)
def test_a_model_without_tools_chats_and_the_owner_is_told_what_is_off(
    provider, name, connect, cli
):
    server, result = connect(provider, "--model", name if "/" in name else f"{name}:latest")
    assert result.json["tools"] is False and "reminders" in result.json["notes"][0]
    assert cli("ask", "Hello").out == "Noted.\n"
    assert "skill_load" not in server.prompt
    code, said = model_checks(cli)
    assert code == 0 and "has no tools" in said


def test_ollama_is_asked_even_if_setup_was_never_run(start, talk_to):
    server = start("ollama")
    agent = talk_to(server)
    for number in range(4):
        agent.ask(f"Part {number}. " + "word " * 700)
    assert "Part 0." in server.prompt and len(offered(server)) > 12
    assert (server.asked()[-1].body["options"]["num_ctx"], server.truncated) == (32_768, [])
    agent = talk_to(server, name="gemma3:latest")
    told = [e.text for text in "ab" for e in agent.stream(text) if isinstance(e, Notice)]
    assert len(told) == 1 and "has no tools" in told[0]
    assert server.refusals == []


def test_a_server_that_refuses_tools_is_found_out(new_model, cli, configure):
    server = new_model()
    server.default["chat"] = lambda asked: Refuse(400, "no tools") if "tools" in asked else "OK."
    configure(model={"name": "scripted", "base_url": server.url})
    code, said = model_checks(cli)
    assert code == 1 and "refuses tools" in said
    assert cli("setup", "--base-url", server.url, "--json").json["tools"] is False
    assert cli("doctor").code == 0


def test_a_gateway_to_a_model_with_only_the_responses_api_is_found_out(connect, start):
    server = start("responses")
    server.default["chat"] = uses_the_tool
    assert connect("other", "--model", "gpt-5.5-pro", server=server)[1].json["api"] == "responses"


def test_a_key_that_needs_a_workspace_header_can_have_one(connect, start, cli):
    server = start("messages")
    server.workspace = "wrkspc_01"
    assert "workspace" in connect("anthropic", server=server)[1].err
    header = ("--header", "anthropic-workspace-id: wrkspc_01")
    assert connect("anthropic", *header, server=server)[1].code == 0
    assert cli("ask", "Hello").code == 0
    assert "wrkspc_01" not in cli("config").out


def test_another_provider_leaves_nothing_of_the_last_one(connect, cli, configure):
    connect("anthropic", "--header", "x-team: blue")
    configure(deep_model__name="claude-opus-5-6", model__reasoning_effort="max")
    server, result = connect("ollama")
    assert "deep_model named a model on the old server" in " ".join(result.json["notes"])
    assert "unset: model.reasoning_effort" in " ".join(result.json["notes"])
    assert (cli("doctor").code, server.refusals) == (0, [])
    assert "x-team" not in server.asked()[-1].headers


def test_a_fast_model_on_its_own_server_stays_until_the_owner_says(connect, cli, configure):
    configure(fast_model={"name": "at-home", "base_url": "http://localhost:1/v1"})
    server, _ = connect("anthropic")
    assert cli("config", "get", "fast_model.name", "--json").json == "at-home"
    connect("anthropic", "--fast-model", "none", server=server)
    assert cli("config", "get", "fast_model.name", "--json").json is None


def test_the_dashboard_offers_the_servers_models(start, open_agent):
    server = start("messages")
    given = {"provider": "anthropic", "url": server.url, "key": server.key}
    with serving(open_agent()) as served:
        page = served.client.post("/ui/settings/models", data=given).text
        refused = served.client.post("/ui/settings/models", data={**given, "key": "wrong"})
    assert re.findall(r'value="([^"]+)" selected', page) == list(PROVIDERS["anthropic"][1:])
    assert "claude-sonnet-4-5" not in page and "refused the API key" in refused.text
