"""A channel from outside, with no buttons, edits or groups, gets all that channels share."""

import re

import pytest
from bot_api import OWNER, TOKEN, BotApi
from folder_chat import FolderChat, channels_running
from helpers import eventually
from toolkit import call, with_mail

from everthread.agent.messaging.addresses import ChatAddress

OLGA = "@olga:example.org"


@pytest.fixture
def chat(tmp_path, monkeypatch, model, configure):
    monkeypatch.setattr("everthread.agent.messaging.server.LOOK_SECONDS", 0.1)
    configure(recall__effort="fast")
    return FolderChat(tmp_path, monkeypatch)


def test_a_channel_added_by_entry_point_needs_no_code_for_what_is_shared(
    chat, open_agent, model, cli
):
    agent = open_agent()
    mails, store = with_mail(agent), agent.channels.store("folder")
    with channels_running(agent):
        chat.write("Let me in", user="@sam:example.org")
        chat.pair(cli)
        chat.write("/recall anything", user="@sam:example.org")
        chat.write("so")
        repeated = chat.write("about tomorrow")
        chat.shown("Noted.")
        assert [each.text for each in agent.threads.history()] == ["so\nabout tomorrow", "Noted."]
        chat.write("/threads")
        chat.shown("/threads NAME goes to one.")

        model.will(call("send_mail", to="bo"), "Bo has it.")
        chat.write("Mail Bo")
        allow = re.search(r"Allow once: (.*)", chat.shown("Allow send_mail?"))[1]
        chat.write(allow, user="@sam:example.org")
        chat.write(allow.replace("once", "onze"))
        chat.shown("takes one of: once, deny")
        assert mails == []
        chat.write(allow)
        chat.shown("Bo has it.")
        chat.shown("send_mail: allowed.")
        chat.write(allow)
        chat.shown("No open question")
        assert mails == [("bo", "")]

        model.will(call("schedule_add", text="Water the fern", every="1h"), "It is set.")
        chat.write("Remind me hourly to water the fern")
        chat.shown("It is set.")
        eventually(lambda: not store.outbox.unsent())
    before = chat.texts()

    agent.schedules.run_due(agent.schedules.all()[0].next_run)
    agent.close()
    chat.write("about tomorrow", number=repeated)
    chat.write("Still there?")
    model.will("Still here.")
    with channels_running(agent := open_agent()):
        chat.shown("Still here.")
    assert chat.texts() == [*before, "Reminder: Water the fern", "Still here."]
    assert agent.threads.history()[-2].text == "Still there?"
    assert {each["to"] for each in chat.replies()} == {OLGA}
    assert cli("channels", "--json").json["folder"] == {"owners": [OLGA], "unsent": []}


@pytest.mark.slow
def test_what_it_cannot_send_is_listed_and_an_erasure_is_answered_by_command(chat, open_agent, cli):
    agent = open_agent()
    agent.memory.remember("My code is zq4417")
    (plot := agent.home.workspace / "plot.png").write_bytes(b"data")
    with channels_running(agent):
        chat.pair(cli)
        agent.say("Here.", channel="owner", files=[plot])
        leave = re.search(r"Leave it: (.*)", chat.shown("this channel cannot send files"))[1]
        assert [each["state"] for each in cli("channels", "--json").json["folder"]["unsent"]] == [
            "failed"
        ]
        assert "1 in doubt" in cli("doctor").out
        chat.write(leave)
        chat.shown("Left as it is.")
        chat.write("/forget zq4417")
        chat.write(re.search(r"Erase: (.*)", chat.shown("Erase for good?"))[1])
        chat.shown("Erased: 1 fact")
    assert agent.memory.known() == []


@pytest.mark.slow
def test_two_channels_keep_their_owners_and_replies_apart(chat, open_agent, model, cli):
    telegram = BotApi()
    bot = {"token": TOKEN, "api_url": telegram.url, "owner_ids": [OWNER], "burst_seconds": 0}
    agent = open_agent(**{f"telegram__{name}": value for name, value in bot.items()})
    model.will("In the folder.", "In Telegram.")
    with channels_running(agent):
        chat.write("I have the number of Telegram's owner", user=str(OWNER))
        chat.pair(cli)
        chat.write("One")
        chat.shown("In the folder.")
        telegram.write("Two")
        telegram.shown("In Telegram.")
        agent.say("To both.", channel="owner")
        chat.shown("To both.")
        telegram.shown("To both.")
    telegram.stop()
    assert chat.texts()[1:] == ["In the folder.", "To both."]
    assert telegram.texts() == ["In Telegram.", "To both."]


def test_an_unknown_or_unset_channel_is_one_clear_line(chat, cli, monkeypatch):
    assert (
        "Choose from: telegram, matrix, discord, email, telegram_account, folder"
        in cli("channels", "pair", "fax").err
    )
    monkeypatch.delenv("CHAT_FOLDER")
    assert "not set up" in cli("channels", "pair", "folder").err


@pytest.mark.parametrize("chat", ["-1001", "!room:example.org", "100%3A й"])
@pytest.mark.parametrize("topic", ["", "0", "%30", "<a:b@example.org>"])
def test_any_id_survives_in_an_address(chat, topic):
    address = ChatAddress("matrix", chat, topic)
    assert ChatAddress.parse(str(address)) == address
