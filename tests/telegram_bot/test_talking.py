import asyncio
import threading

import pytest
from bot_api import BOT, FORUM, GROUP, OWNER, STRANGER, TOKEN
from helpers import eventually, free_port
from scripted import Refuse, Say
from toolkit import call

from everthread.agent import Listening
from everthread.agent.messaging.server import run_channel
from everthread.config.errors import SettingsError
from everthread.tools.tool import ToolContext


def said(agent, thread="main"):
    return [message.text for message in agent.threads.history(thread)]


def test_the_private_chat_is_the_main_thread(bot, telegram, model):
    model.will("Hello, **Olga**.")
    telegram.write("Hi there")
    assert [entity["type"] for entity in telegram.shown("Hello, Olga.").entities] == ["bold"]
    assert said(bot.agent) == ["Hi there", "Hello, **Olga**."]
    assert telegram.called("sendChatAction")


def test_nobody_is_served_until_the_one_time_code_is_sent(start_bot, telegram, model, cli, settled):
    bot = start_bot(telegram__owner_ids=[])
    telegram.write("Hi")
    telegram.write("/start")
    settled(bot)
    code = cli("telegram", "pair", "--json").json["code"]
    telegram.write("/start WRONGCODE2", user=STRANGER)
    telegram.write(f"/start {code.lower()}")
    telegram.write(f"/start {code}", user=STRANGER)
    telegram.write("Who am I?", user=STRANGER)
    telegram.write("And now?")
    telegram.shown("Noted.")
    assert {each.chat for each in telegram.sent} == {OWNER}
    assert said(bot.agent) == ["And now?", "Noted."]
    assert cli("telegram", "unpair", "--json").json == {"owners": []}


def test_a_code_lapses(open_agent, monkeypatch):
    owners = open_agent().channels.store("telegram").owners
    monkeypatch.setattr("everthread.agent.messaging.channels.CODE_MINUTES", -1)
    assert not owners.pair(str(OWNER), owners.new_code(another=True))


def test_an_update_that_cannot_be_parsed_is_logged_and_skipped(bot, telegram, caplog):
    telegram.push(message={"message_id": "x", "chat": 3})
    telegram.write("a lone half \ud83d", user=STRANGER)
    telegram.push(something_new={"a": 1})
    telegram.write("Still there?")
    telegram.shown("Noted.")
    assert "cannot be read" in caplog.text


def test_each_answer_goes_to_its_own_place(bot, telegram, model):
    ours = {"message_id": 5, "date": 1, "chat": {"id": GROUP, "type": "supergroup"}, "from": BOT}
    model.will("In the topic.", "In General.", "In the group.")
    telegram.write("@ever_bot one", chat=FORUM, topic=7)
    topic = telegram.shown("In the topic.")
    telegram.write("@Ever_Bot two", chat=FORUM)
    general = telegram.shown("In General.")
    telegram.write("three", chat=GROUP, reply_to_message={**ours, "text": "a"}, message_thread_id=5)
    places = [(each.chat, each.topic) for each in (topic, general, telegram.shown("In the group."))]
    assert places == [(FORUM, 7), (FORUM, None), (GROUP, None)]
    names = {thread.name for thread in bot.agent.threads.all()}
    assert names == {"Trip 7 1002-7", "Family 1002", "Family 1001"}


def test_a_group_is_answered_only_if_allowed_and_addressed(bot, telegram, model, settled):
    telegram.write("@ever_bot hello", chat=-555, user=STRANGER)
    telegram.write("/weather", chat=-555)
    telegram.write("just chatting with @ever_bot_two", chat=GROUP)
    telegram.write("chatting in a topic", chat=FORUM, topic=7)
    telegram.write("/help@other_bot", chat=GROUP)
    telegram.write("/recall locker", chat=GROUP, user=STRANGER)
    settled(bot)
    assert (telegram.sent, model.asked()) == ([], [])


def test_private_memory_stays_out_of_a_group(bot, telegram, model):
    bot.agent.memory.remember("My locker code is 4417")
    model.will("To Sam.", "To Olga.")
    for user, reply in ((STRANGER, "To Sam."), (OWNER, "To Olga.")):
        telegram.write("@ever_bot what is the locker code?", chat=GROUP, user=user)
        telegram.shown(reply)
        assert "4417" not in model.prompt
    telegram.write("/recall locker code", chat=GROUP)
    assert telegram.shown("4417").chat == OWNER
    first = bot.agent.threads.history("Family 1001")[0]
    assert (first.speaker, first.role) == ("Sam", "other")


def test_a_topic_becomes_a_clone_only_after_a_warning(start_bot, telegram, model, settled):
    bot = start_bot()
    bot.agent.memory.remember("My locker code is 4417")
    telegram.write("@ever_bot hello", chat=FORUM, topic=7)
    telegram.press(choice := telegram.shown("agent of its own"), "Clone", user=STRANGER)
    settled(bot)
    assert choice.buttons
    telegram.press(choice, "Clone")
    warning = telegram.shown("Everyone in this group")
    assert not bot.agent.home.agents.exists()
    telegram.press(warning, "Clone it here")
    telegram.shown("cloned agent")
    bot.stop()
    start_bot(bot.agent)
    model.will("From the clone.")
    telegram.write("@ever_bot what is the locker code?", chat=FORUM, topic=7)
    assert telegram.shown("From the clone.").topic == 7
    assert "4417" in model.prompt
    assert telegram.texts(FORUM).count("Noted.") == 1


def test_a_clean_agent_in_a_topic_knows_nothing(bot, telegram, model):
    bot.agent.memory.remember("My locker code is 4417")
    telegram.write("/fork", chat=FORUM, topic=8)
    telegram.press(telegram.shown("agent of its own"), "Clean agent")
    telegram.shown("clean agent “Trip 8 1002-8”")
    telegram.write("@ever_bot what is the locker code?", chat=FORUM, topic=8)
    telegram.shown("Noted.")
    assert "4417" not in model.prompt
    assert said(bot.agent, "Trip 8 1002-8") == []


def test_a_slow_reply_grows_in_one_message(start_bot, telegram, model, monkeypatch):
    monkeypatch.setattr("everthread.agent.messaging.delivery.DRAFT_SECONDS", 0.05)
    model.will(Say("The first words", hold=(go_on := threading.Event())))
    start_bot()
    telegram.write("Tell me")
    draft = telegram.shown("The first words …")
    go_on.set()
    eventually(lambda: draft.text == "The first words")
    assert (telegram.sent, telegram.violations) == ([draft], [])


def test_a_burst_is_one_turn_and_an_edit_in_it_stands_in(start_bot, telegram, model):
    first = telegram.write("so")
    telegram.write("about tomorow")
    telegram.edit(first, "So,")
    bot = start_bot(telegram__burst_seconds=0.2)
    telegram.shown("Noted.")
    assert said(bot.agent) == ["So,\nabout tomorow", "Noted."]


def test_an_edit_redoes_the_last_turn_and_reports_an_older_one(bot, telegram, model, settled):
    model.will("One.", "Two.", "Three.", "Four.")
    old = telegram.write("I live in Bonn")
    last = telegram.write("My code is 4417")
    telegram.shown("Two.")
    telegram.edit(last, "My code is 4471")
    telegram.shown("Three.")
    assert said(bot.agent) == ["I live in Bonn", "One.", "My code is 4471", "Three."]
    telegram.edit(old, "I live in Bern")
    telegram.shown("Four.")
    assert said(bot.agent)[-2] == "(I edited an earlier message to read:)\nI live in Bern"


def test_forwarded_words_are_not_the_owners_nor_a_command(bot, telegram, model):
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "Dr Lee"}
    telegram.write("/forget that I am a surgeon", forward_origin=origin)
    telegram.shown("Noted.")
    assert "I am a surgeon" in model.prompt and "Dr Lee" in model.prompt
    assert "surgeon" not in said(bot.agent)[0]


def test_a_failed_turn_is_reported_but_a_group_is_not_told_why(bot, telegram, model):
    model.default["chat"] = Refuse(400, "the private cause")
    telegram.write("Hi")
    telegram.write("@ever_bot hi", chat=GROUP)
    assert telegram.shown("the private cause").chat == OWNER
    assert telegram.shown("I could not answer").chat == GROUP


def test_tools_are_shown_when_verbose(start_bot, telegram, model):
    model.will(Say(calls=[("memory_recall", {"query": "the dog"})]))
    start_bot(telegram__verbose=True)
    telegram.write("What about the dog?")
    assert "the dog" in telegram.shown("⚙ memory_recall").text


def test_a_webhook_takes_only_what_carries_its_secret(start_bot, telegram, model, settled):
    port = free_port()
    bot = start_bot(
        telegram__webhook_url=f"http://127.0.0.1:{port}/hook", telegram__webhook_port=port
    )
    eventually(lambda: telegram.webhook)
    telegram.write("Hi")
    assert telegram.deliver_to_webhook("wrong") == 403
    assert bot.post.updates.waiting() == []
    assert [telegram.deliver_to_webhook(), telegram.deliver_to_webhook()] == [200, 200]
    telegram.updates.clear()
    telegram.shown("Noted.")
    settled(bot)
    assert said(bot.agent) == ["Hi", "Noted."]


def test_a_wrong_token_is_one_clear_line(telegram, open_agent):
    with pytest.raises(SettingsError, match="BotFather"):
        asyncio.run(run_channel(open_agent(telegram__token=f"{TOKEN}x"), "telegram"))
    with pytest.raises(SettingsError, match="copy it whole"):
        open_agent(telegram__token="not a token")


def test_a_tool_that_waits_for_the_owner_gets_the_next_message(bot, telegram, model):
    async def quiz(context: ToolContext) -> str:
        await context.host.say("Two and two?")
        return f"They said {await context.host.next_message(60)}"

    listening = []
    bot.agent.watch(lambda update: listening.append(isinstance(update.event, Listening)))
    bot.agent.add_tool(quiz, "contained")
    model.will(call("quiz"), "Right.")
    telegram.write("Quiz me")
    eventually(lambda: any(listening))
    telegram.write("Four")
    telegram.shown("Right.")
    assert "They said Four" in model.prompt and telegram.texts() == ["Two and two?", "Right."]


def test_a_subagents_words_stay_inside(start_bot, telegram, model, monkeypatch):
    monkeypatch.setattr("everthread.agent.messaging.delivery.DRAFT_SECONDS", 0.01)
    inner = Say("Inner words", hold=(go_on := threading.Event()))
    model.will(call("spawn_subagent", task="Think"), inner, "Outer words")
    bot = start_bot()
    telegram.write("Delegate")
    eventually(lambda: len(model.asked()) == 2)
    for text in "abc":
        bot.agent.say(text, thread="elsewhere", channel="owner")
        eventually(lambda: text in telegram.texts())  # noqa: B023
    go_on.set()
    eventually(lambda: telegram.texts() == ["a", "b", "c", "Outer words"])
    assert not any("Inner" in text for each in telegram.sent for text in each.earlier)
