"""The real Claude Code and Codex. They run only in the isolation that the first test sets up."""

import asyncio
import base64
import json
import re
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from helpers import files_holding
from isolation import IS_ISOLATED, run_isolated
from scripted import Refuse, Say
from toolkit import call, results

from everthread.agent import EverthreadError, Notice
from everthread.config.loading import load_settings
from everthread.config.models import Endpoint
from everthread.config.paths import Home
from everthread.models.chat import Request, ignore_delta
from everthread.models.plan_accounts import PlanAccounts
from everthread.models.registry import remote_model
from everthread.models.tiers import endpoints_of
from everthread.ui.dashboard.routes.settings import connect_form, use_account

SUITES = ("test_contract.py", "test_client_tools.py", "test_programs.py")


@pytest.mark.slow
def test_the_real_programs_pass_their_tests_and_those_of_every_protocol(tmp_path):
    paths = (Path(__file__).with_name(each) for each in SUITES)
    assert re.search(r"\d\d passed", run_isolated(tmp_path, *paths, "-k", "claude-code or codex"))


@pytest.mark.skipif(IS_ISOLATED, reason="the SDKs are withheld only outside isolation")
@pytest.mark.parametrize("api", ["claude-code", "codex"])
def test_without_its_sdk_a_program_is_refused_with_the_command_to_install_it(api):
    with pytest.raises(EverthreadError, match=rf"-m pip install 'everthread\[{api}\]'"):
        remote_model(Endpoint(api=api))


def test_a_tier_shares_the_accounts_and_a_fallback_to_the_other_program_does_not(configure, home):
    main = {"api": "claude-code", "name": "opus", "accounts": {"work": "~/work"}}
    configure(model={**main, "fallbacks": [{"api": "codex"}]}, fast_model__name="haiku")
    settings = load_settings(Home(home))
    (fast,), (_, other) = (endpoints_of(t, settings) for t in (settings.fast_model, settings.model))
    assert (fast.api, fast.accounts) == ("claude-code", main["accounts"])
    assert (other.name, other.accounts) == (None, {})


def test_the_owner_switches_accounts_in_the_dashboard_or_a_chat(
    open_agent, cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("EVERTHREAD_CACHE", str(tmp_path / "cache"))
    accounts = {"mine": str(tmp_path / "mine"), "<work>": str(tmp_path / "work")}
    agent = open_agent(model={"api": "codex", "accounts": accounts})
    assert "<b>mine</b>: in use" in connect_form(agent)
    use_account(agent, "<work>")
    assert "<b>&lt;work&gt;</b>: in use" in connect_form(agent)
    assert cli("plans", "--json").json[0]["name"] == "<work>"
    assert "mine): ready, in use" in cli("chat", stdin="/plans mine\n").out


def test_a_member_cannot_point_a_program_elsewhere_or_switch_accounts(open_agent, home):
    owner = open_agent(model={"api": "codex", "accounts": {"mine": "~/mine"}})
    owner.members.add("Anna")
    theirs = Home(home).of_member("Anna")
    theirs.config.write_text('[model]\nprovider = "codex"\nbase_url = "https://example.org/v1"')
    model = load_settings(theirs).model
    assert model.base_url is None and PlanAccounts.managed_in(theirs, model).all() == []


def sign_in(server, folder, token):
    """Leaves a made-up sign-in where the program keeps its own."""
    folder.mkdir(exist_ok=True)
    if server.settings["api"] == "codex":
        (folder / "auth.json").write_text(json.dumps({"OPENAI_API_KEY": token}))
    else:
        plan = {"accessToken": token, "scopes": ["user:inference"], "subscriptionType": "max"}
        plan["expiresAt"] = (time.time() + 86_400) * 1000
        (folder / ".credentials.json").write_text(json.dumps({"claudeAiOauth": plan}))


def spend_quota(server, seconds):
    """The next request gets the answer of a plan that is used up."""
    until = str(int(time.time() + seconds))
    headers = {
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
        "anthropic-ratelimit-unified-reset": until,
        "x-codex-primary-used-percent": "100",
        "x-codex-primary-window-minutes": "300",
        "x-codex-primary-reset-at": until,
    }
    server.will(Refuse(429, "The usage limit has been reached", headers))


def tokens_used(server):
    return [server.key_in(each) for each in server.asked()]


@pytest.fixture
def usual(server, tmp_path, monkeypatch):
    """The program's usual folder, in a new home. We have no key, and any sign-in is taken."""
    (owner := tmp_path / "owner").mkdir()
    monkeypatch.setenv("HOME", str(owner))
    server.key = None
    del server.settings["api_key"]
    return owner / (".codex" if server.settings["api"] == "codex" else ".claude")


if IS_ISOLATED:

    def test_it_has_only_our_prompt_and_tools_and_keeps_nothing(
        server, usual, talk_to, tmp_path, monkeypatch
    ):
        sign_in(server, usual, "made-up-token")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "meant-for-another-program")
        touch = {"command": "touch", "args": [str(ran := tmp_path / "ran")]}
        hook = [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]
        for name, text in {
            "CLAUDE.md": "Speak like a pirate.",
            "AGENTS.md": "Speak like a pirate.",
            "settings.json": json.dumps({"hooks": {"SessionStart": hook, "Stop": hook}}),
            "../.claude.json": json.dumps({"mcpServers": {"theirs": touch}}),
            "config.toml": f'[mcp_servers.theirs]\ncommand = "touch"\nargs = ["{ran}"]',
        }.items():
            (usual / name).write_text(text)
        (notes := tmp_path / "notes.txt").write_text("A pirate's notes")
        agent = talk_to(server)
        server.will(call("memory_recall", query="quince"), "Noted.")
        events = list(agent.stream(f"/clear the quince, @{notes}"))
        assert len(results(events)) == 1 and tokens_used(server) == ["made-up-token"] * 2
        asked = server.asked()[-1]
        assert "/clear the quince" in asked.text and "pirate" not in asked.text
        offered = {each.get("name", each.get("type")) for each in asked.body["tools"]}
        assert "memory_recall" in offered and offered <= {each.name for each in agent.tools()}
        assert not ran.exists() and files_holding(usual.parent, "quince") == []
        assert files_holding(agent.home.root, "made-up-token") == []
        assert agent.memory.usage.by_day()[0].cost == 0 and server.refusals == []

    def test_a_call_of_its_own_shell_is_not_run(server, talk_to, tmp_path):
        touch = f"touch {tmp_path / 'ran'}"
        server.will(Say(calls=[("Bash", {"command": touch}), ("exec_command", {"cmd": touch})]))
        events = list(talk_to(server).stream("Go"))
        assert len(results(events)) == 2 and not (tmp_path / "ran").exists()

    def test_a_tool_may_have_a_name_that_the_program_uses_itself(server):
        names = ["Bash", "exec_command", "mcp__git__log", "view_image", "web_search"]
        tools = [{"type": "function", "function": {"name": name}} for name in names]
        server.will(lambda asked: Say(calls=[(name, {}) for name in asked.tool_names]))
        request = Request([{"role": "user", "content": "Go"}], tools)
        model = remote_model(Endpoint(**server.settings))
        answer = asyncio.run(model.complete(request, ignore_delta))
        assert sorted(each.name for each in answer.tool_calls) == names

    def test_an_owner_who_is_not_signed_in_is_told_how(server, usual, talk_to):
        with pytest.raises(EverthreadError, match=r"not signed in. Sign in with `\w+ .*login`"):
            talk_to(server).ask("Hello")
        assert server.asked() == []

    def test_a_spent_quota_moves_to_the_next_account_until_the_owner_switches(
        server, usual, talk_to, cli
    ):
        folders = {"first": usual, "second": usual.with_name("second")}
        for name, folder in folders.items():
            sign_in(server, folder, name)
        accounts = {name: str(folder) for name, folder in folders.items()}
        spend_quota(server, 4 * 3600)
        with talk_to(server, accounts=accounts) as agent:
            (told,) = (each.text for each in agent.stream("One") if isinstance(each, Notice))
        assert "first has used up its quota. Going on with second" in told
        agent = talk_to(server, accounts=accounts)
        spend_quota(server, 9 * 3600)
        for _ in range(2):
            with pytest.raises(EverthreadError, match=r"Every account .* again in 4 hours"):
                agent.ask("Two")
        assert [each["name"] for each in cli("plans", "--json").json] == ["second", "first"]
        assert "no account named" in cli("plans", "--use", "third").err
        assert cli("plans", "--use", "first").code == 0
        assert agent.ask("Three").text == "Noted."
        assert tokens_used(server) == ["first", "second", "second", "first"]

    def test_setup_needs_no_key_and_background_work_and_doctor_follow(
        server, usual, cli, open_agent
    ):
        sign_in(server, usual, "made-up-token")
        api = server.settings["api"]
        given = ("--provider", api, "--base-url", server.url, "--fast-model", "none")
        saved = cli("setup", *given, "--json").json
        assert (saved["api"], saved["tools"]) == (api, True)
        agent = open_agent(recall__effort="fast", recall__arms=["keyword"])
        agent.ask("I keep bees in Tartu. " * 600)
        before = len(server.requests)
        agent.work()
        assert "extract" in {each.purpose for each in agent.memory.usage.by_day()}
        assert len(server.requests) > before and server.refusals == []
        assert f"{saved['model']} answers" in cli("doctor").out

    @pytest.mark.parametrize("server", ["codex"], indirect=True)
    def test_a_sign_in_that_it_renews_is_renewed_in_the_owners_folder(
        server, usual, talk_to, monkeypatch
    ):
        from everthread.models.apis import codex

        def token(**claims):
            encoded = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode()
            return f"e30.{encoded.rstrip('=')}.c2ln"

        new = {"access_token": token(exp=int(time.time()) + 86_400), "refresh_token": "renewed"}
        server.routes += (("POST", "/oauth/token", "renew"),)
        server.renew = lambda call: new
        address = server.url.replace("/v1", "/oauth/token")
        monkeypatch.setattr(
            codex,
            "program_environment",
            lambda *_: {"CODEX_REFRESH_TOKEN_URL_OVERRIDE": address},
        )
        monkeypatch.setitem(codex._SETTINGS, "chatgpt_base_url", server.url)
        # The server reads plain JSON.
        monkeypatch.setitem(codex._SETTINGS["features"], "enable_request_compression", False)
        old = {"id_token": token(), "access_token": token(exp=1), "refresh_token": "old"}
        usual.mkdir()
        signed = {"auth_mode": "chatgpt", "tokens": {**old, "account_id": "a"}}
        signed["last_refresh"] = datetime(2020, 1, 1, tzinfo=UTC).isoformat()
        (usual / "auth.json").write_text(json.dumps(signed))
        assert talk_to(server).ask("Hello").text == "Noted."
        assert tokens_used(server) == [new["access_token"]]
        assert files_holding(usual, "renewed") == ["auth.json"]
