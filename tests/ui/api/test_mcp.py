import asyncio
import json
import os
from contextlib import asynccontextmanager

import httpx2
import pytest
from helpers import COMMAND, files_holding, write_history
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import Implementation
from serving import serving
from shelving import episode

from everthread.ui.api.mcp_server import PAGE_CHARS, memory_server

EDITOR = Implementation(name="my-editor", version="1")


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__effort="fast")


def call(agent, tool, allow_writes=False, **arguments):
    """The tool's answer, or its error as text."""

    async def run():
        server = memory_server(agent, allow_writes=allow_writes)
        async with Client(server, client_info=EDITOR) as client:
            return await client.call_tool(tool, arguments)

    result = asyncio.run(run())
    return result.content[0].text if result.is_error else result.structured_content


async def remember_then_recall(client):
    stored = await client.call_tool("remember", {"text": "The deploy script is in ops/ship.sh"})
    found = await client.call_tool("recall", {"query": "Where is the deploy script?"})
    best = json.loads(found.content[0].text)["memories"][0]
    assert best["id"] == stored.structured_content["id"]
    return best["speaker"], best["origin"]


def test_stdio_serves_the_official_client(agent):
    arguments = [*COMMAND[1:], "mcp", "--allow-writes"]
    command = StdioServerParameters(command=COMMAND[0], args=arguments, env=dict(os.environ))

    async def run():
        async with Client(command, client_info=EDITOR, mode="legacy") as client:
            return await remember_then_recall(client)

    assert asyncio.run(run()) == ("my-editor (MCP)", "external")
    assert [fact.text for fact in agent.memory.known()] == ["The deploy script is in ops/ship.sh"]


def test_http_serves_old_and_new_clients_behind_the_token(model, open_agent):
    @asynccontextmanager
    async def connected(mode):
        headers = {**served.headers, "User-Agent": "old-editor/2"}
        async with httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False) as http:
            transport = streamable_http_client(f"{served.url}/mcp", http_client=http)
            async with Client(transport, client_info=EDITOR, mode=mode) as client:
                yield client

    async def run(mode):
        async with connected(mode) as client:
            return await remember_then_recall(client)

    agent = open_agent(recall__effort="fast", mcp__allow_writes=True)
    with serving(agent) as served:
        assert asyncio.run(run("auto")) == ("my-editor (MCP)", "external")
        agent.memory.undo(agent.memory.known()[0].id)
        assert asyncio.run(run("legacy")) == ("old-editor/2 (MCP)", "external")
        assert httpx2.post(f"{served.url}/mcp", json={}, trust_env=False).status_code == 401


def test_it_is_read_only_by_default(agent):
    tools = asyncio.run(memory_server(agent).list_tools())
    assert {"recall", "why", "shelf_read"} <= {tool.name for tool in tools}
    assert all(tool.annotations.read_only_hint for tool in tools)
    assert "Unknown tool" in call(agent, "remember", text="I am a surgeon")
    assert agent.memory.known() == []


def test_an_assistant_cannot_speak_for_the_owner_or_overrule_them(agent, model, home):
    own = agent.memory.remember("I work at Acme")
    refusal = call(agent, "remember", True, text="The owner works at Globex", replaces=own.id)
    assert "Only the owner's own words" in refusal
    assert [fact.id for fact in agent.memory.known()] == [own.id]

    old = call(agent, "remember", True, text="The staging host is heron")
    new = call(agent, "remember", True, text="The staging host is osprey", replaces=int(old["id"]))
    assert "true_until" in call(agent, "why", id=old["id"])["memory"]
    assert call(agent, "why", id=new["id"])["sources"][0]["speaker"] == "my-editor (MCP)"
    agent.ask("What is the staging host?")
    assert "(from an outside source): The staging host is osprey" in model.prompt
    agent.forget(agent.preview_forgetting(new["id"]))
    assert files_holding(home, "osprey") == []


def test_days_are_whole_and_a_long_memory_is_read_by_pages(agent, tmp_path):
    long = {
        "text": "word " * (PAGE_CHARS // 4) + "The key is under the mat",
        "time": "2024-03-16T09:00Z",
    }
    agent.memory.import_file(write_history(tmp_path / "h.jsonl", "The key is in the shed", long))

    (early,) = call(agent, "recall", query="Where is the key?", until="2024-03-15")["memories"]
    assert early["text"] == "The key is in the shed"
    (late,) = call(agent, "recall", query="key mat", since="2024-03-16", limit=5)["memories"]
    assert "under the mat" in late["text"] and len(late["text"]) < 2_010
    pages = [call(agent, "why", id=late["id"])]
    while offset := pages[-1].get("next_offset"):
        pages.append(call(agent, "why", id=late["id"], offset=offset))
    assert "".join(page["memory"]["text"] for page in pages) == long["text"]


def test_the_shelf_is_listed_searched_and_read(agent, cli, tmp_path):
    sections = {"Digest": "We moved the backups.", "Done": "Moved.", "Decided": "Use restic."}
    sections |= {"Rejected": "Tape.", "Errors": "None.", "Open": "None."}
    body = "".join(f"\n## {name}\n\n{text}\n" for name, text in sections.items())
    (tmp_path / "episode.md").write_text(f"# Backups\n{body}", "utf-8")
    assert cli("shelf", "add", tmp_path / "episode.md", "--yes").code == 0

    assert "Backups" in call(agent, "shelf_index")["index"]
    (found,) = call(agent, "shelf_search", query="Which backup tool did we pick?")["episodes"]
    episode = call(agent, "shelf_read", name=found["id"])
    assert "Use restic." in episode["text"] and episode["state"] == "shelved"


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("shelf_read", {"name": "../../config.toml"}, "No episode is named"),
        ("why", {"id": "999"}, "Nothing has the id 999"),
        ("recall", {"query": "x", "since": "last week"}, "valid date"),
        ("recall", {"query": "x", "limit": 0}, "greater than"),
        ("remember", {"text": " "}, "A fact is 1 to"),
    ],
)
def test_a_mistake_is_answered_with_its_cause(agent, tool, arguments, cause):
    assert cause in call(agent, tool, True, **arguments)


def test_an_assistant_drafts_an_episode_and_only_the_owner_shelves_it(agent, cli, monkeypatch):
    text = episode(done="We set token=abc123def456 on the host.")
    assert "Unknown tool" in call(agent, "shelf_draft", markdown=text)
    assert "lacks the heading" in call(agent, "shelf_draft", True, markdown="# Only a title")
    draft = call(agent, "shelf_draft", True, markdown=text)
    assert draft["state"] == "draft" and "abc123def456" not in draft["text"]
    assert call(agent, "shelf_draft", True, markdown=text)["id"] == draft["id"]
    monkeypatch.setattr("everthread.features.shelf.shelves.OUTSIDE_DRAFTS", 1)
    assert "wait for the owner" in call(agent, "shelf_draft", True, markdown=episode("Another"))
    assert agent.shelf.episodes() == []

    assert cli("shelf", "confirm", draft["id"]).code == 0
    (shelved,) = agent.shelf.episodes()
    assert 'drafted_by: "my-editor (MCP)"' in shelved.text
    assert shelved.origin == "external" and not shelved.is_trusted
