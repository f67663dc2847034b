"""Waiting messages, notices and old branches, in Telegram."""

import threading

from helpers import eventually, mine
from scripted import Refuse, Say, finds


def said(agent):
    return [each.text for each in agent.threads.history()]


def test_each_retry_is_told_and_a_second_message_waits_out_a_restart(start_bot, telegram, model):
    model.will(Refuse(500), Refuse(500), Say(hold=threading.Event()), "First.", "Second.")
    bot = start_bot()
    telegram.write("one")
    eventually(lambda: sum("500" in text for text in telegram.texts()) == 2)
    telegram.write("two")
    eventually(bot.agent.inbox.waiting)
    telegram.write("/waiting")
    telegram.shown(". two")
    eventually(lambda: len(model.asked()) == 3)
    bot.stop()
    bot.agent.close()
    bot = start_bot(background=True)
    telegram.shown("Second.")
    assert said(bot.agent) == ["one", "First.", "two", "Second."]


def test_an_edit_loses_no_reply_and_no_fact(bot, telegram, model):
    model.will("One.", Refuse(400), "Two.", "Three.")
    message = telegram.write("I live in Bonn")
    telegram.shown("One.")
    telegram.edit(message, "I live in Bern")
    telegram.shown("The thread is as it was.")
    assert said(bot.agent) == ["I live in Bonn", "One."]
    telegram.edit(message, "I live in Basel")
    telegram.shown("Two.")
    assert said(bot.agent) == ["I live in Basel", "Two."]

    model.default["extract"] = finds(("I live in Basel", "The owner lives in Basel."))
    mine(bot.agent)
    telegram.edit(message, "I live in Biel")
    telegram.shown("Three.")
    assert len(said(bot.agent)) == 4 and bot.agent.memory.known()

    old = bot.agent.threads.branches()[0].id
    commands = {
        "/branches": f"{old}. I live in Bonn",
        f"/branches {old}": "assistant\n  One.",
        f"/restore {old}": "2 later messages and 1 fact",
        f"/restore {old} yes": "is back in main",
    }
    for command, answer in commands.items():
        telegram.write(command)
        telegram.shown(answer)
    assert said(bot.agent) == ["I live in Bonn", "One."]
