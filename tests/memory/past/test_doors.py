"""The terminal, the slash commands, MCP and the dashboard read the same past."""

import asyncio

import pytest
from helpers import write_history
from mcp import Client
from serving import browsing, serving

from everthread.ui.api.mcp_server import memory_server


def ids(hits):
    return [int(hit["id"]) for hit in hits]


@pytest.mark.slow
def test_the_terminal_lists_in_pages_and_reads_a_day_a_thread_and_around(agent, cli):
    first = cli("search", "trip", "flight", "--mode", "all", "--limit", 3, "--json").json
    assert (ids(first["hits"]), first["total"], first["next_offset"]) == ([1, 2, 4], 4, 3)
    assert ids(cli("read", "2024-01-11", "--json").json["hits"]) == [3]
    assert ids(cli("read", "#7", "--json").json["hits"]) == [7, 8]
    assert "For more, add --offset 4" in cli("read", "diary", "--limit", 2, "--offset", 2).out
    refused = cli("read", "diarry")
    assert refused.code == 1 and "Did you mean 'diary'?" in refused.err


def test_slash_commands_take_filters_in_the_line(agent, cli):
    lines = [
        '/search mode:all rome; coffee speaker:"Anna Berg"',
        "/outline boiler",
        "/read friends",
    ]
    shown = cli("chat", stdin="\n".join([*lines, "/read diary offset:x"]))
    assert shown.out.startswith("1 message, oldest first.\n\n#7 ")
    assert "2025-06-01: 1 mention" in shown.out and "Bring back some coffee" in shown.out
    assert "like offset:30" in shown.err


def test_an_mcp_client_searches_and_reads_around(agent):
    agent.memory.remember("The key safe code is 4417")

    async def run():
        async with Client(memory_server(agent)) as client:
            calls = [
                ("search", {"queries": ["boiler"], "mode": "outline", "since": "2025"}),
                ("read_around", {"id": 3, "count": 1}),
                ("search", {"until": "soon"}),
                ("search", {"kind": "fact"}),
            ]
            return [await client.call_tool(*each) for each in calls]

    outline, around, refused, facts = asyncio.run(run())
    assert outline.structured_content["periods"] == [
        {"name": "2025-06-01", "total": 1, "ids": ["6"]}
    ]
    assert ids(around.structured_content["memories"]) == [2, 3, 4]
    assert refused.is_error and "until: 'soon' is not a date" in refused.content[0].text
    assert facts.structured_content["total"] == 1 and "4417" not in facts.content[0].text


@pytest.mark.slow
def test_the_dashboard_pages_filters_and_outlines(agent, tmp_path):
    from playwright.sync_api import expect

    notes = [f"<b>Swim</b> {number}" for number in range(30)]
    agent.memory.import_file(write_history(tmp_path / "pool.jsonl", *notes))
    with serving(agent) as served, browsing(served, "memory/search") as page:
        tab = page.locator("#et-view")
        tab.get_by_text("Filters").click()
        tab.get_by_label("Show").select_option("latest")
        expect(tab).to_contain_text("38 messages, newest first; these are 1 to 30.")
        expect(tab).to_contain_text("<b>Swim</b> 29")
        tab.get_by_role("link", name="Next").click()
        expect(tab).to_contain_text("these are 31 to 38.")
        tab.get_by_label("Search memory").fill("boiler; trip")
        tab.get_by_label("Said by").fill("me")
        tab.get_by_label("Show").select_option("outline")
        expect(tab).to_contain_text("2024-01-11: 1 mention")
        tab.get_by_role("link", name="Open").first.click()
        expect(page.locator("#et-chat")).to_contain_text("Pack light.")
