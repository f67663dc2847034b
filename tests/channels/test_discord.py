"""What is particular to Discord: the real library, against a stand-in for the service."""

import discord_api
import pytest
from channel_driver import OWNER
from discord_api import BOT, OTHER_GROUP, SUPPRESS_EMBEDS, TOKEN
from helpers import eventually
from serving import browsing, open_view, serving

pytestmark = pytest.mark.slow


@pytest.fixture
def chat(open_chat):
    return open_chat("discord")


def test_mentions_stay_text_and_no_link_is_fetched(chat, serve, model):
    model.will(text := "@everyone <@300> <@&5> see https://example.org/a_b")
    serve(chat)
    chat.write("Say it")
    sent = chat.shown("@everyone").raw
    assert (sent["content"], chat.api.pinged) == (text, [])
    assert sent["flags"] & SUPPRESS_EMBEDS
    chat.write("/remember <@300> likes [this](https://example.org/a_b) ||a lot||")
    assert r"\[this](https://example.org/a_b) \|\|a lot" in chat.shown("likes").raw["content"]


def test_long_code_is_code_in_each_part(chat, serve, model):
    lines = [f"print({number})" for number in range(400)]
    model.will("```python\n" + "\n".join(lines) + "\n```\nDone.")
    serve(chat)
    chat.write("Code")
    chat.shown("Done.")
    parts = chat.texts()
    assert len(parts) == 3 and all(
        p.startswith("```python\n") and p.count("```") == 2 for p in parts
    )
    assert [line for part in parts for line in part.splitlines() if "print" in line] == lines


@pytest.mark.parametrize("resumable", [True, False])
def test_nothing_is_lost_while_the_gateway_is_away(chat, serve, monkeypatch, resumable):
    async def at_once(*_, **__):
        """The library waits five seconds before it opens a new session."""

    monkeypatch.setattr("discord.Client.before_identify_hook", at_once)
    agent = serve(chat, discord__owner_ids=[chat.owner_id])
    chat.api.cut_gateway(resumable=resumable)
    chat.write("Meanwhile")
    chat.shown("Noted.")
    chat.write("After")
    eventually(lambda: len(chat.texts()) == 2)
    assert [each.text for each in agent.threads.history()][::2] == ["Meanwhile", "After"]


def test_a_forward_is_not_the_owners_and_an_edit_redoes_the_turn(chat, serve, model):
    model.will("One.", "Two.", "Three.")
    agent = serve(chat)
    forward = {"message": {"content": "/forget that I am a surgeon", "attachments": []}}
    chat.write("", message_snapshots=[forward])
    chat.shown("One.")
    assert "I am a surgeon" in model.prompt and "surgeon" not in agent.threads.history()[0].text
    written = chat.write("My code is 4417")
    chat.shown("Two.")
    eventually(lambda: not agent.runs.all(active=True))
    chat.api.edit(written, "My code is 4471")
    chat.shown("Three.")
    assert [each.text for each in agent.threads.history()][2:] == ["My code is 4471", "Three."]
    chat.api.write(f"<@{BOT}> hello", channel=OTHER_GROUP)
    assert chat.shown(f"add {OTHER_GROUP} to discord.group_ids").place == OWNER


def test_the_dashboard_sets_it_up_and_pairs_with_no_restart(chat, serve, configure, cli):
    configure(discord__token=None)
    agent = serve()
    with serving(agent) as served, browsing(served) as page:
        card = open_view(page, "settings/accounts").locator("[data-key=discord]")
        card.get_by_text("Set up", exact=True).click()
        for token, outcome in (("wrong", "Discord refused"), (TOKEN, "knows the bot ever")):
            card.get_by_label("Bot token").fill(token)
            card.get_by_role("button", name="Try and save").click()
            page.get_by_text(outcome).wait_for()
        chat.wait_for_bot()
        open_view(page, "settings/channels").get_by_role("button", name="Pair", exact=True).click()
        chat.write(page.locator("dialog pre").inner_text())
        chat.shown("We are paired")
        page.reload()
        page.get_by_role("button", name="Send reminders here").click()
        page.get_by_text("Gets reminders").wait_for()
    assert agent.channels.store("discord").owners.all() == [discord_api.OWNER]
    assert "Discord knows the bot ever" in " ".join(cli("doctor").out.split())
