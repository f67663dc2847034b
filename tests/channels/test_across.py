"""One person in several channels."""

import re
import subprocess
import sys

import pytest
from helpers import eventually
from hypothesis import given, settings
from hypothesis import strategies as st
from toolkit import attended, call, with_mail

from everthread.agent.messaging.splitting import split_text, utf16_units


@pytest.mark.slow
def test_a_conversation_goes_on_elsewhere_and_reminders_go_where_chosen(
    open_chat, serve, model, cli
):
    telegram, discord = open_chat("telegram"), open_chat("discord")
    agent = serve(telegram, discord)
    model.will(call("schedule_add", text="Water the fern", every="1h"), "It is set.")
    model.will(call("schedule_add", text="Look at the sky", every="1h", job=True), "So is that.")
    model.will("Hourly.")
    for text, reply in (
        ("Remind me to water the fern", "It is set."),
        ("Look at the sky hourly", "So is that."),
    ):
        telegram.write(text)
        telegram.shown(reply)
    discord.write("How often was that?")
    discord.shown("Hourly.")
    assert "Remind me to water the fern" in model.prompt

    discord.write("/reminders matrix")
    discord.shown("No account of yours is paired in matrix")
    discord.write("/reminders here")
    discord.shown("Reminders go to Discord")
    model.will("It is clear.")
    agent.schedules.run_due(max(each.next_run for each in agent.schedules.all()))
    agent.say("Good morning.", channel="owner")
    for text in ("Reminder: Water the fern", "It is clear.", "Good morning."):
        discord.shown(text)
    telegram.write("Are you there?")
    telegram.shown("Noted.")
    assert telegram.texts() == ["It is set.", "So is that.", "Noted."]

    cli("channels", "unpair", "discord")
    agent.say("Not lost.", channel="owner")
    telegram.shown("Not lost.")


@pytest.mark.slow
def test_approvals_lists_the_commands_that_answer_whichever_door_asked(open_chat, serve, model):
    agent = serve(chat := open_chat("matrix"))
    mails = with_mail(agent)
    model.will(call("send_mail", to="al"), call("send_mail", to="bo"))
    agent.submit(attended("Mail Al", channel="web"), "desk")
    eventually(agent.approvals.pending)
    chat.write("Mail Bo")
    chat.shown("to: bo")
    chat.write("/approvals")
    listed = chat.shown("In desk").text
    commands = re.findall("Allow once: (.*)", listed)
    assert set(re.findall(r"\d+", listed)) == set(re.findall(r"\d+", " ".join(commands)))
    for command in commands:
        chat.write(command)
    eventually(lambda: sorted(mails) == [("al", ""), ("bo", "")])


def test_a_channel_that_is_not_set_up_imports_no_library():
    code = """
import sys
from everthread.agent.messaging.server import channel_names, setup_of
from everthread.config.settings import Settings
assert not any(setup_of(name, Settings()) for name in channel_names())
print(*{"nio", "vodozemac", "discord", "aiogram", "telethon"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split() == []


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["word", " ", "\n", "\n\n", "😀", "é", "\n```py\n", "x" * 70])))
def test_parts_keep_the_limit_and_lose_nothing(pieces):
    def letters(text):
        return re.sub(r"\s|`|p|y", "", text)

    for is_markdown in (True, False):
        parts = split_text(text := "".join(pieces), 60, is_markdown=is_markdown)
        assert all(0 < utf16_units(part) <= 60 for part in parts)
        assert letters("".join(parts)) == letters(text)


@pytest.mark.slow
def test_a_typed_answer_may_keep_the_number_that_a_list_had_before_a_tick(open_chat, serve):
    agent = serve(chat := open_chat("matrix"))
    for place in ("Porto", "Graz", "Lund"):
        agent.memory.remember(f"My aunt Zelda lived in {place}")
    chat.write("/forget Zelda")
    number = re.findall(r"/answer (\S+) erase", chat.shown("Erase: /answer").text)[0]
    for choice in ("row_0", "row_1", "erase"):
        chat.write(f"/answer {number} {choice}")
    eventually(lambda: len(agent.memory.known()) == 2)
