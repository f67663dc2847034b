import threading

import pytest
from bot_api import STRANGER, TOKEN
from helpers import eventually, files_holding
from scripted import Say
from toolkit import call, with_mail

from everthread.features.feature import Confirmation
from everthread.ui.api.webhook import from_webhook


def test_help_is_the_menu_and_a_slip_names_the_nearest(bot, telegram):
    telegram.write("/help")
    listed = telegram.shown("/help:").text
    menu = eventually(lambda: telegram.called("setMyCommands"))[0]["commands"]
    for name in [
        "help",
        "stop",
        "threads",
        "fork",
        "recall",
        "why",
        "forget",
        "personality",
        "jobs",
        "config",
    ]:
        assert f"/{name}" in listed and f'"{name}"' in menu
    telegram.write("/recal x")
    telegram.shown("Try /recall.")
    telegram.write("/recall")
    telegram.shown("Write /recall QUERY.")


def test_stop_ends_the_running_turn(bot, telegram, model):
    model.will(Say("Going on", hold=threading.Event()))
    telegram.write("Tell me")
    eventually(model.asked)
    telegram.write("/stop")
    telegram.shown("Stopped.")
    assert model.hung_up.wait(60)
    telegram.write("Next")
    telegram.shown("Noted.")
    assert telegram.texts().count("Stopped.") == 1


def test_fork_and_threads_move_the_chat(bot, telegram):
    telegram.write("/fork what if")
    telegram.shown("branch what if")
    telegram.write("Aside")
    telegram.shown("Noted.")
    telegram.write("/threads main")
    telegram.write("/threads")
    assert "• what if (2)" in telegram.shown("→ main (0)").text


def test_recall_why_and_personality_show_text_as_it_is(bot, telegram):
    fact = bot.agent.memory.remember("My locker code is **4417**")
    telegram.write("What is my locker code?")
    telegram.shown("Noted.")
    telegram.write("/why")
    assert f"#{fact.id}" in (why := telegram.shown("Recalled for it")).text
    assert "**4417**" in why.text and why.entities == []
    telegram.write("/personality")
    telegram.shown("• common")


def test_forget_erases_only_after_the_button_and_leaves_no_byte(bot, telegram, home, settled):
    telegram.write("My locker code is zq4417")
    telegram.shown("Noted.")
    telegram.write("/forget zq4417")
    card = telegram.shown("Erase for good?")
    settled(bot)
    assert files_holding(home, "zq4417")
    telegram.press(card, "Erase")
    assert telegram.shown("Erased: 2 messages") is card and not card.buttons
    settled(bot)
    assert files_holding(home, "zq4417") == []


def test_a_reminder_set_here_comes_back_here_as_written(bot, telegram, model):
    model.will(Say(calls=[("schedule_add", {"text": "Work out 2*3*4", "every": "1h"})]))
    telegram.write("Remind me hourly to work out 2*3*4")
    telegram.shown("Noted.")
    (schedule,) = bot.agent.schedules.all()
    bot.agent.schedules.run_due(schedule.next_run)
    telegram.shown("Reminder: Work out 2*3*4")
    telegram.write(f"/jobs pause {schedule.id}")
    telegram.shown("paused")
    telegram.write(f"/jobs delete #{schedule.id}")
    telegram.write("/jobs")
    telegram.shown("Nothing is scheduled.")


def test_config_shows_no_secret_and_changes_a_setting(bot, telegram, home):
    telegram.write("/config telegram")
    assert TOKEN not in telegram.shown("burst_seconds").text
    telegram.write("/config proactive.enabled true")
    eventually(lambda: "enabled = true" in (home / "config.toml").read_text("utf-8"))


def ask_to_forget(bot, telegram, model):
    fact = bot.agent.memory.remember("I like tea")
    model.will(Say(calls=[("memory_forget", {"ids": [fact.id]})]), "It is done.")
    telegram.write("Drop that")
    return telegram.shown("Allow memory_forget?")


def test_only_the_owner_can_approve_and_only_once(bot, telegram, model, settled):
    card = ask_to_forget(bot, telegram, model)
    assert "I like tea" in card.text
    telegram.press(card, "Allow once", user=STRANGER)
    settled(bot)
    assert len(bot.agent.approvals.pending()) == 1
    once = card.buttons["Allow once"]
    for data in (once, once.replace("once", "always")):
        telegram.press(card, "Allow once", data=data)
    eventually(lambda: card.text == "memory_forget: allowed." and not card.buttons)
    settled(bot)
    telegram.shown("That is erased")
    assert bot.agent.memory.known() == [] and bot.agent.approvals.allowed() == []
    assert [text[:14] for text in telegram.texts()].count("That is erased") == 1


def test_a_long_mail_is_shown_whole_before_its_card(bot, telegram, model):
    with_mail(bot.agent)
    words = [f"word{number}" for number in range(700)]
    model.will(call("send_mail", to="vera@example.com", text=" ".join(words)))
    telegram.write("Write to Vera")

    card = telegram.shown("Allow send_mail?")

    above = " ".join(telegram.texts()).partition(card.text)[0].split()
    assert [each for each in above if each.startswith("word")] == words


def test_an_approval_answered_elsewhere_closes_its_card(bot, telegram, model, open_agent):
    card = ask_to_forget(bot, telegram, model)
    elsewhere = open_agent()
    elsewhere.approvals.answer(elsewhere.approvals.pending()[0].id, "deny")
    eventually(lambda: card.text == "memory_forget: denied." and not card.buttons)
    telegram.shown("It is done.")


@pytest.mark.parametrize("by", ["schedule", "webhook"])
def test_a_jobs_call_comes_as_a_card_and_its_report_follows(bot, telegram, model, settled, by):
    agent, sent = bot.agent, with_mail(bot.agent)
    telegram.write("Hi")
    telegram.shown("Noted.")
    model.will(call("send_mail", to="bo"), "Bo has it.")
    if by == "schedule":
        agent.schedules.run_due(agent.schedules.add("Mail Bo", at="in 1h", job=True).next_run)
    else:
        agent.submit(from_webhook("Mail Bo"), "webhook")
    telegram.press(telegram.shown("Allow send_mail?"), "Allow once")
    telegram.shown("Bo has it.")
    settled(bot)
    assert (len(sent), sum("Bo has it." in text for text in telegram.texts())) == (1, 1)


def test_what_is_said_quietly_makes_no_sound(bot, telegram):
    bot.agent.say("Tonight a fact ended", quiet=True)
    bot.agent.say("Wake up")

    assert telegram.shown("Tonight a fact ended").options["disable_notification"] == "true"
    assert telegram.shown("Wake up").options.get("disable_notification") != "true"


def test_a_features_confirmations_are_silent_cards(bot, telegram, monkeypatch):
    waiting = {key: Confirmation(key, f"Episode {key}", "Text") for key in ("1", "2")}

    def settle(key, accept):
        return f"{waiting.pop(key).title} {'kept' if accept else 'dropped'}"

    monkeypatch.setattr(bot.agent.shelf, "resolve", settle)
    monkeypatch.setattr(bot.agent.shelf, "confirmations", lambda: list(waiting.values()))
    first, second = telegram.shown("Episode 1"), telegram.shown("Episode 2")
    assert first.options["disable_notification"] == "true"
    telegram.press(first, "Accept")
    del waiting["2"]
    eventually(lambda: (first.text, second.text) == ("Episode 1 kept", "This is closed."))


def test_what_the_model_forgets_leaves_the_inbox_too(bot, telegram, model, home, settled):
    model.will("Noted.", Say(calls=[("memory_forget", {"ids": [], "matching": "zq4417"})]))
    telegram.write("My locker code is zq4417")
    telegram.write("Forget zq4417")
    telegram.press(telegram.shown("Allow memory_forget?"), "Allow once")
    telegram.shown("That is erased")
    settled(bot)
    assert files_holding(home, "zq4417") == []
