import asyncio

import pytest
from mcp import Client
from serving import browsing, serving

from everthread.agent import EverthreadError
from everthread.ui.api.mcp_server import memory_server


def test_the_command_changes_them_and_takes_each_change_back(cli):
    added = cli(
        "commitments", "add", "The deposit", "--who", "owed", "--due", "2020-11-30", "--json"
    )
    key = added.json["id"]

    assert "You are waiting" in (listed := cli("commitments").out)
    assert "overdue since 2020-11-30" in listed
    assert cli("commitments", "drop", key, "--json").json["state"] == "dropped"
    assert cli("commitments", "--json").json == []
    assert cli("commitments", "undo", key, "--json").json == added.json
    assert "There is no commitment 999" in cli("commitments", "done", 999).err


def test_the_slash_command_adds_closes_and_lists(cli, model):
    lines = ["add Send the photos", "", "done 1x", "closed"]
    shown = cli("chat", stdin="".join(f"/commitments {line}\n" for line in lines))

    assert shown.out.count("Send the photos\nYou promised") == 2
    assert "is not an id" in shown.out + shown.err


@pytest.mark.parametrize("bad", [{"what": " "}, {"who": "them"}, {"due": "whenever"}])
def test_bad_input_is_refused(agent, bad):
    with pytest.raises(EverthreadError):
        agent.commitments.add(**{"what": "Call Vera", **bad})
    assert agent.commitments.all("all") == []


def test_another_assistant_lists_them(agent):
    agent.commitments.add("The deposit", who="owed", due="2031-11-30")
    agent.commitments.drop(agent.commitments.add("The gutters").id)

    async def listed(**arguments):
        async with Client(memory_server(agent)) as client:
            found = (await client.call_tool("commitments", arguments)).structured_content
        return [(each["what"], each["state"], each["due"]) for each in found["commitments"]]

    assert asyncio.run(listed()) == [("The deposit", "open", "2031-11-30")]
    assert asyncio.run(listed(state="closed")) == [("The gutters", "dropped", None)]


@pytest.mark.slow
def test_the_tab_adds_closes_and_reopens(agent, tmp_path):
    from playwright.sync_api import expect

    agent.commitments.add("£650 deposit from <b>Mr Haigh</b>", who="owed", due="2020-11-30")
    agent.commitments.add("Draft a demand for the deposit", who="agent", due="2031-01-04")
    with serving(agent) as served, browsing(served, tab="Commitments") as page:
        tab = page.locator("#tab-commitments")
        expect(tab).to_contain_text("<b>Mr Haigh</b>")
        tab.get_by_label("Commitment", exact=True).fill("Fix the bike's brakes")
        tab.get_by_role("button", name="Add commitment").click()
        expect(tab.get_by_role("button", name="Drop")).to_have_count(3)
        tab.get_by_role("button", name="Drop").last.click()
        expect(tab).to_contain_text("dropped 20")
        page.screenshot(path=tmp_path / "commitments.png")
        tab.get_by_role("button", name="Reopen").click()
        expect(tab).not_to_contain_text("Closed")
        tab.get_by_role("button", name="Done").first.click()
        expect(tab).to_contain_text("done 20")
    assert [each.state for each in agent.commitments.all("all")] == ["done", "open", "open"]
