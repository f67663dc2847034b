"""OAuth sign-in, against the SDK's own authorization server."""

import html
import os
import re
import subprocess
import sys

import httpx
import pytest
from helpers import files_holding, free_port
from mcp.shared.auth import OAuthClientInformationFull
from mcp_oauth_server import Diary
from playwright.sync_api import expect
from serving import browsing, serving

from everthread.config.errors import InputError

READ = "mcp__diary__read"


@pytest.fixture
def diary(configure, monkeypatch):
    monkeypatch.setattr("everthread.tools.mcp.servers.FIRST_WAIT_SECONDS", 120)
    with Diary() as server:
        configure(mcpServers={"diary": {"url": server.url}})
        yield server


def browse(url, *, on_this_machine=True):
    return httpx.get(url, follow_redirects=on_this_machine, trust_env=False, timeout=60)


def sign_in(agent):
    assert "is signed in to diary" in browse(agent.integrations.start_sign_in("diary")).text
    return agent.integrations.finish_sign_in("diary")


def test_a_server_that_needs_a_sign_in_says_so_and_blocks_no_turn(
    diary, cli, quick, offered, model, home
):
    advice = "everthread mcp-servers sign-in diary"
    examined = cli("doctor")
    assert examined.code == 1 and advice in examined.out and not (home / "mcp").exists()
    assert READ not in offered(quick()) and advice in model.prompt
    assert advice in cli("tools").err and advice in cli("mcp-servers").out
    assert diary.accounts.clients == {} and not (home / "mcp-tokens").exists()


def test_a_sign_in_is_refreshed_survives_a_restart_and_stays_private(
    diary, cli, quick, use, offered, home, tmp_path
):
    running = quick()
    assert READ not in offered(running)
    assert sign_in(quick()).tools == [READ]
    assert "Dear diary" in use(running, READ)
    running.close()

    (first,) = diary.accounts.refresh
    diary.accounts.access.clear()
    assert "Dear diary" in use(quick(), READ) and first not in diary.accounts.refresh
    assert "sign-in" not in cli("doctor").out

    (token,) = diary.accounts.refresh
    (file,) = (home / "mcp-tokens").iterdir()
    assert len(files_holding(home, token)) == 1 and token.encode() in file.read_bytes()
    assert os.name != "posix" or file.stat().st_mode & 0o077 == 0
    assert cli("export", tmp_path / "export").code == 0
    assert files_holding(tmp_path / "export", token) == []

    assert cli("mcp-servers", "sign-out", "diary").out == "Signed out of diary.\n"
    assert files_holding(home, token) == [] and diary.accounts.refresh == {}
    assert READ not in offered(quick())
    assert "not signed in" in cli("mcp-servers", "sign-out", "diary").err


def test_access_that_was_withdrawn_asks_for_a_new_sign_in(diary, cli, quick, use):
    sign_in(agent := quick())
    diary.accounts.access.clear()
    diary.accounts.refresh.clear()
    assert "sign-in diary" in use(agent, READ) and "sign-in diary" in cli("doctor").out
    sign_in(agent)
    assert "Dear diary" in use(agent, READ)
    assert cli("mcp-servers", "remove", "diary").code == 0 and diary.accounts.refresh == {}


def test_a_call_that_needs_a_wider_scope_gets_it_at_the_next_sign_in(diary, cli, quick, use):
    sign_in(agent := quick())
    diary.scope_of_calls = "pages"
    refused = use(agent, READ)
    assert "sign-in diary" in refused and "taken effect" not in refused
    assert "some need" in cli("mcp-servers").out
    assert not sign_in(quick()).needs_sign_in
    assert "Dear diary" in use(agent, READ) and "sign-in" not in cli("doctor").out


def test_the_dashboard_takes_a_pasted_address_and_only_the_right_one(diary, quick):
    with serving(agent := quick()) as served:

        def post(verb, **fields):
            return served.client.post(f"/ui/mcp-servers/{verb}", data={"name": "diary", **fields})

        def ended_at():
            url = html.unescape(re.search(r'href="(.*?)"', post("sign-in").text)[1])
            return browse(url, on_this_machine=False).headers["location"]

        diary.accounts.agrees = False
        assert "access was refused" in post("finish", address=ended_at()).text
        diary.accounts.agrees = True
        stale, address = ended_at(), ended_at()
        assert "has not ended yet" in post("finish").text
        for wrong in (stale, "hello", address.partition("?")[0]):
            assert "not the address" in post("finish", address=wrong).text
        assert browse(address.partition("?")[0]).status_code == 404
        assert post("finish", address=f" {address}\n").json()["say"] == "Signed in to diary."
        assert READ in {tool.name for tool in agent.tools()}
        assert post("sign-out").json()["say"] == "Signed out of diary."


def test_an_issuer_that_registers_nobody_is_given_the_owners_client(configure, quick):
    with Diary(registers=False) as diary:
        agent = quick(mcpServers={"diary": {"url": diary.url, "callback_port": free_port()}})
        with pytest.raises(InputError, match="client_id") as refused:
            agent.integrations.start_sign_in("diary")
        diary.accounts.clients["mine"] = OAuthClientInformationFull(
            client_id="mine",
            client_secret="hush",
            token_endpoint_auth_method="client_secret_post",
            redirect_uris=re.findall(r"redirect address (\S+),", str(refused.value)),
            scope="diary",
        )
        given = {"client_id": "mine", "client_secret": "hush", "issuer": diary.issuer}
        configure(**{f"mcpServers__diary__{key}": value for key, value in given.items()})
        assert sign_in(agent).tools == [READ]
        assert "hush" not in agent.config.text("mcpServers")


def test_a_server_with_no_sign_in_is_named_as_such(cli, configure):
    keyed = {"url": "http://127.0.0.1:9/mcp", "headers": {"authorization": "Bearer k"}}
    configure(mcpServers={"keyed": keyed})
    assert "has no sign-in" in cli("mcp-servers", "sign-in", "keyed").err
    assert "No MCP server named" in cli("mcp-servers", "sign-in", "other").err


@pytest.mark.slow
@pytest.mark.parametrize("pasted", [False, True])
def test_the_command_waits_for_the_browser_or_a_pasted_address(diary, pasted):
    command = [sys.executable, "-c", "from everthread.cli.main import main; main()"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*command, "mcp-servers", "sign-in", "diary"], text=True, **pipes) as run:
        try:
            url = next(line.strip() for line in run.stderr if line.startswith("http"))
            page = browse(url, on_this_machine=not pasted)
            if pasted:
                print("oops", page.headers["location"], sep="\n", file=run.stdin, flush=True)
            assert run.wait(120) == 0 and "1 tools, signed in" in run.stdout.read()
            assert ("not the address" in run.stderr.read()) == pasted
        finally:
            run.kill()


@pytest.mark.slow
def test_the_owner_signs_in_and_out_in_a_browser(diary, quick):
    with serving(quick()) as served, browsing(served, "settings/mcp") as page:
        page.get_by_role("button", name="Sign in").click()
        browse(page.get_by_role("link", name="Open the sign-in page").get_attribute("href"))
        page.get_by_role("button", name="Finish").click()
        expect(page.get_by_text("Tools: 1")).to_be_visible()
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_text("Needs a sign-in.")).to_be_visible()
