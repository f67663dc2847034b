import asyncio

import pytest
from mcp import Client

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
