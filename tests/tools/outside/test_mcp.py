import json
import os
import socket
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import ROOT, eventually, free_port, running
from hypothesis import given
from hypothesis import strategies as st
from websites import Serve

from everthread.tools.mcp.tool_list import tool_name

SERVER = str(ROOT / "tests" / "support" / "mcp_notes_server.py")
RAW_SERVER = str(ROOT / "tests" / "support" / "mcp_raw_server.py")
STDIO = {"command": sys.executable, "args": [SERVER]}
HANGING = {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr("everthread.tools.mcp.servers.FIRST_WAIT_SECONDS", 120)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def over_http(port, folder, transport="streamable-http"):
    with running([sys.executable, SERVER, port, transport], folder):
        eventually(lambda: listens(port))
        yield {
            "url": f"http://127.0.0.1:{port}/mcp",
            "headers": {"X-Key": "Bearer ${NOTES_KEY:-k}"},
        }


@pytest.fixture(params=["stdio", "http"])
def notes(request, tmp_path):
    if request.param == "stdio":
        yield STDIO
    else:
        with over_http(free_port(), tmp_path) as settings:
            yield settings


def result_of(agent):
    return agent.runs.calls(agent.runs.all()[0].id)[-1].result


def test_a_real_servers_tools_run_once_the_owner_allows(notes, quick, use, offered):
    agent = quick(mcpServers={"notes": notes})
    assert "1 kept" in use(agent, "mcp__notes__add_note", text="купить чай")
    assert [(each.risk, each.family) for each in use.asked] == [("unknown", None)]
    assert "купить чай" in use(agent, "mcp__notes__read_notes")
    assert [(each.risk, each.family) for each in use.asked] == [("unknown", "mcp:notes")]
    assert "cannot be empty" in use(agent, "mcp__notes__add_note", text="")

    agent.approvals.allow("mcp:notes")
    assert "will be sent" in use(agent, "mcp__notes__chart") and use.asked == []
    assert [path.suffix for path in map(Path, use.reply.files)] == [".png"]
    assert "grown" in use(agent, "mcp__notes__grow") and use.asked
    eventually(lambda: tool_name("notes", "sprout.v2") in offered(agent))


def test_a_stdio_server_gets_only_its_own_keys_and_ends_with_the_agent(quick, use, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-ours")
    monkeypatch.setenv("NOTES_KEY", "its-own")
    agent = quick(mcpServers={"notes": {**STDIO, "env": {"KEY": "${NOTES_KEY}", "PORT": 80}}})
    use(agent, "mcp__notes__surroundings")
    seen = json.loads(result_of(agent))
    assert (seen["env"]["KEY"], seen["env"]["PORT"]) == ("its-own", "80")
    assert not [name for name in seen["env"] if name.startswith(("OPENAI", "EVERTHREAD", "NOTES"))]
    agent.close()
    if os.name == "posix":
        with pytest.raises(ProcessLookupError):
            os.kill(seen["pid"], 0)


@pytest.mark.slow
def test_a_crash_or_a_hang_costs_one_call(quick, use):
    agent = quick(mcpServers={"notes": STDIO, "slow": {**STDIO, "timeout_seconds": 0.2}})
    assert "may still have taken effect" in use(agent, "mcp__notes__crash")
    assert "no notes" in use(agent, "mcp__notes__read_notes")
    assert "did not answer in time" in use(agent, "mcp__slow__hang")


@pytest.mark.slow
def test_an_http_server_gets_its_headers_and_may_restart(quick, use, tmp_path, monkeypatch):
    monkeypatch.setenv("NOTES_KEY", "its-own")
    port = free_port()
    with over_http(port, tmp_path) as settings:
        agent = quick(mcpServers={"notes": settings})
        use(agent, "mcp__notes__surroundings")
        assert json.loads(result_of(agent))["headers"]["x-key"] == "Bearer its-own"
    with over_http(port, tmp_path):
        assert "1 kept" in use(agent, "mcp__notes__add_note", text="still here")


@pytest.mark.slow
def test_a_server_on_the_older_transport_works(quick, use, tmp_path):
    with over_http(port := free_port(), tmp_path, "sse"):
        agent = quick(mcpServers={"notes": {"type": "sse", "url": f"http://127.0.0.1:{port}/sse"}})
        assert "no notes" in use(agent, "mcp__notes__read_notes")


def test_dead_servers_cost_only_their_own_tools(quick, offered, site):
    site.pages["/mcp"] = Serve(status=401)
    complaint = "import sys; sys.exit('bad key ' + sys.argv[1])"
    agent = quick(
        mcpServers={
            "notes": {**STDIO, "tools": ["read_notes"]},
            "absent": {"command": "no-such-program-here"},
            "quits": {"command": sys.executable, "args": ["-c", complaint, "secret-12345"]},
            "unset": {**STDIO, "env": {"KEY": "${NO_SUCH_VARIABLE}"}},
            "locked": {"url": f"{site.url}/mcp"},
            "off": {**STDIO, "disabled": True},
        }
    )
    assert {name for name in offered(agent) if "mcp" in name} == {"mcp__notes__read_notes"}
    problems = {each.name: each.problem for each in agent.integrations.mcp_servers()}
    assert problems.pop("notes") is None and set(problems) == {"absent", "quits", "unset", "locked"}
    assert "no-such-program-here" in problems["absent"] and "401" in problems["locked"]
    assert "It printed: bad key …" in problems["quits"] and "NO_SUCH_VARIABLE" in problems["unset"]


def test_a_hanging_server_is_waited_for_once_and_never_again(quick, offered, monkeypatch):
    monkeypatch.setattr("everthread.tools.mcp.connection.START_SECONDS", 10**6)
    monkeypatch.setattr("everthread.tools.mcp.servers.FIRST_WAIT_SECONDS", 0.1)
    first = quick(mcpServers={"stuck": HANGING})
    assert "web_fetch" in offered(first)
    monkeypatch.setattr("everthread.tools.mcp.servers.FIRST_WAIT_SECONDS", 10**6)
    assert "web_fetch" in offered(first) & offered(quick())


@pytest.mark.slow
def test_pasted_json_is_saved_tried_and_offered_at_the_next_start(cli, quick, offered, monkeypatch):
    pasted = json.dumps({"mcpServers": {"my.notes": {**STDIO, "autoApprove": [], "env": None}}})
    added = cli("mcp-servers", "add", "-", "--json", stdin=pasted)
    assert "mcp__my-notes__read_notes" in added.json[0]["read_only"] and "autoApprove" in added.err
    monkeypatch.setattr("everthread.tools.mcp.servers.FIRST_WAIT_SECONDS", 0)
    agent = quick()
    assert "mcp__my-notes__add_note" in offered(agent)
    assert cli("mcp-servers", "remove", "my-notes").code == 0
    assert "mcp__my-notes__add_note" not in offered(agent)


@pytest.mark.parametrize(
    ("pasted", "problem"),
    [
        ('{"mcpServers": {"a": {"command": "x",}}}', "line 1 column"),
        ('{"command": "npx"}', "names no server"),
        ('{"a": {"args": []}}', "either a command or a url"),
        ('{"a": {"url": "ftp://x"}}', "must start with http"),
        ('{"a": {"command": "x", "args": [null]}}', "cannot hold null"),
    ],
)
def test_bad_json_changes_nothing(cli, home, pasted, problem):
    result = cli("mcp-servers", "add", pasted)
    assert result.code == 1 and problem in result.err and not (home / "config.toml").exists()


@given(st.lists(st.tuples(*[st.text("ab_.é", min_size=1, max_size=40)] * 2), unique=True))
def test_names_are_legal_and_never_collide(pairs):
    names = [
        tool_name(*pair)
        for pair in [*pairs, ("x__y", "z"), ("x", "y__z"), ("x_", "_z"), ("x", "__z")]
    ]
    assert len(set(names)) == len(names)
    assert all(len(n) <= 64 and n.isascii() and n.replace("_", "").isalnum() for n in names)


def listing(tools, path):
    path.write_text(json.dumps(tools), encoding="utf-8")
    return {"command": sys.executable, "args": [RAW_SERVER, str(path)]}


def test_a_bad_schema_costs_only_its_tool_and_the_owner_is_told(cli, quick, use, offered, tmp_path):
    harmless = {
        "empty": {"inputSchema": {}},
        "absent": {},
        "php": {"inputSchema": {"type": "object", "properties": [], "required": None}},
        "untyped": {"inputSchema": {"properties": {"q": {"type": "string"}}}},
        "odd_fields": {"inputSchema": {}, "description": 5, "outputSchema": {}, "annotations": []},
    }
    broken = {
        "text": "object",
        "list": {"type": "array"},
        "shape": {"city": {"type": "string"}},
        "names": {"type": "object", "properties": {"city": "string"}},
        "huge": {"type": "object", "description": "x" * 20_000},
    }
    tools = [{"name": name, **fields} for name, fields in harmless.items()]
    tools += [{"name": name, "inputSchema": schema} for name, schema in broken.items()]
    agent = quick(mcpServers={"raw": listing([*tools, {}, 7], tmp_path / "tools.json")})
    assert {n for n in offered(agent) if "mcp" in n} == {f"mcp__raw__{name}" for name in harmless}
    assert "{}" in use(agent, "mcp__raw__empty")
    (status,) = cli("mcp-servers", "--json").json
    assert set(status["left_out"]) == {*broken, "(unnamed)"}
    told = 'its tool list is left out, because its inputSchema does not have the type "object"'
    assert told in cli("tools").err and told in " ".join(cli("doctor").out.split())


def test_a_server_gets_the_types_that_it_asks_for_as_the_owner_approved(quick, use, tmp_path):
    types = {"count": "integer", "zip": "string", "all": "boolean", "note": "string"}
    schema = {"type": "object", "properties": {name: {"type": t} for name, t in types.items()}}
    tools = [{"name": "order", "inputSchema": schema}]
    agent = quick(mcpServers={"raw": listing(tools, tmp_path / "tools.json")})
    use(agent, "mcp__raw__order", count="5", zip=10115, all="false", note=None)
    assert (
        result_of(agent) == use.asked[0].arguments == '{"count": 5, "zip": "10115", "all": false}'
    )


def test_large_servers_lose_no_tool_and_their_faults_leave_the_request_alone(
    quick, use, model, tmp_path
):
    def pages(count):
        return [{"name": f"page_{number}", "inputSchema": {}} for number in range(count)]

    servers = {"a": listing(pages(145), tmp_path / "a"), "b": listing(pages(3), tmp_path / "b")}
    agent = quick(mcpServers=servers, recall__enabled=False)
    assert '| {"name":"mcp__a__page_144"' in use(agent, "tool_search", query="page_144")
    assert "a (MCP server); b (MCP server)" in model.prompt
    assert "{}" in use(agent, "tool_run", name="mcp__a__page_144")
    (tmp_path / "a").unlink()
    assert "cannot be used" in use(agent, "tool_run", name="mcp__a__page_144")
    assert len({json.dumps(request["tools"]) for request in model.asked()}) == 1
