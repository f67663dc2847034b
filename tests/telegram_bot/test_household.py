import json

import pytest
from bot_api import GROUP, OWNER
from helpers import eventually
from scripted import Say

from everthread.record.database import set_property

ANNA, BOT_NAME = 7001, "@ever_bot"


def texts_of(agent):
    threads = agent.threads.all()
    return [said.text for each in threads for said in agent.threads.history(each.name, 50)]


@pytest.fixture
def anna(bot, telegram, cli):
    assert cli("members", "add", "Anna").code == 0
    code = cli("members", "pair", "Anna", "--json").json["code"]
    telegram.write(f"/start {code}", user=ANNA)
    eventually(lambda: telegram.texts(ANNA))
    return bot.agent.members.agent("Anna")


def test_one_bot_takes_each_message_and_reminder_to_its_person(bot, anna, telegram, model, cli):
    telegram.write("My locker code is 4417", user=OWNER)
    eventually(lambda: telegram.texts(OWNER))
    telegram.write("What is the locker code? Mine is 9021", user=ANNA)
    eventually(lambda: len(telegram.texts(ANNA)) == 2)
    assert "4417" not in json.dumps(model.asked()[-1])
    assert "9021" in texts_of(anna)[0] and "9021" not in str(texts_of(bot.agent))

    due = bot.agent.household.remind("anna", "Fetch the parcel", "in 1h").due
    anna.schedules.run_due(due)
    eventually(lambda: "Reminder: Fetch the parcel (from owner)" in telegram.texts(ANNA))
    assert len(telegram.texts(OWNER)) == 1

    assert cli("members", "remove", "Anna", "--yes").code == 0
    before = len(model.asked())
    telegram.write("Am I the owner now?", user=ANNA)
    telegram.write("Still there?", user=OWNER)
    eventually(lambda: len(telegram.texts(OWNER)) == 2)
    assert len(model.asked()) == before + 1


@pytest.mark.slow
def test_in_a_group_each_has_their_own_agent_and_buttons(bot, anna, telegram, model):
    anna.memory.remember("My locker code is 9021")
    mention = [{"type": "mention", "offset": 0, "length": len(BOT_NAME)}]
    telegram.write(f"{BOT_NAME} my locker code?", user=ANNA, chat=GROUP, entities=mention)
    eventually(lambda: telegram.texts(GROUP))
    assert "9021" not in json.dumps(model.asked()[-1])
    assert "locker" in str(texts_of(anna)) and texts_of(bot.agent) == []

    model.will(Say(calls=[("household_share", {"title": "Shopping", "text": "oat milk"})]))
    telegram.write("Share a shopping list", user=ANNA)
    card = telegram.shown("Allow household_share")
    telegram.press(card, "Allow once", user=OWNER)
    eventually(lambda: telegram.called("answerCallbackQuery"))
    assert anna.approvals.pending() and bot.agent.household.all() == []
    telegram.press(card, "Allow once", user=ANNA)
    eventually(bot.agent.household.all)


def test_a_second_account_gets_the_owners_memory_only_if_they_say_so(telegram, cli):
    refused = cli("telegram", "pair")
    assert refused.code == 1 and "members add" in refused.err
    assert cli("telegram", "pair", "--another", "--json").json["code"]


def test_a_second_account_of_an_older_home_waits_to_be_paired_anew(start_bot, telegram, model, cli):
    bot = start_bot(telegram__owner_ids=[])
    with bot.agent.memory.record.write() as db:
        set_property(db, "telegram_paired", json.dumps([str(OWNER), str(ANNA)]))
    telegram.write("What does he keep secret?", user=ANNA)
    eventually(lambda: telegram.texts(ANNA))
    assert "new pairing code" in telegram.texts(ANNA)[0] and not model.asked()
    assert str(ANNA) in cli("telegram").out

    cli("members", "add", "Anna")
    telegram.write(cli("members", "pair", "Anna").out, user=ANNA)
    telegram.write("Hello", user=ANNA)
    eventually(lambda: len(telegram.texts(ANNA)) == 3)
    assert texts_of(bot.agent) == [] and bot.post.owners.suspended() == []
    assert bot.post.owners.all() == [str(OWNER)]
