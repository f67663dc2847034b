"""A slash command means the same in the terminal and in Telegram."""

import re
from pathlib import Path

from bot_api import GROUP, OWNER
from helpers import eventually

from everthread.agent.messaging.commands import COMMANDS


def answer_in(telegram, line):
    before = len(telegram.sent)
    telegram.write(line)
    return eventually(lambda: telegram.sent[before:])[0].text


def test_both_chats_give_the_same_answers_and_refusals(start_bot, telegram, cli):
    agent = start_bot(recall__arms=["keyword"]).agent
    old = agent.memory.remember("My locker code is 4417")
    agent.memory.remember("My locker code is 9000", replaces=old.id)
    agent.schedules.add("Call Vera", at="2099-01-01T09:00")
    agent.ask("What is my locker code?")
    agent.retry("Which is my locker code?")
    (agent.home.workspace / "todo.txt").write_text("Call Eve")
    answered = {
        "/recall locker": "9000",
        f"/why {old.id}": "until ",
        "/why": "Recalled for it",
        "/history": "Which is",
        "/threads": "→ main (2)",
        "/branches": "What is",
        "/branches 1": "What is",
        "/waiting": "Nothing waits",
        "/runs": "Nothing is running",
        "/approvals": "Nothing waits",
        "/stop": "Nothing is running",
        "/trace": "request 1",
        "/personality": "• common",
        "/jobs": "Call Vera",
        "/config proactive.enabled": "proactive.enabled",
        "/forget Eve": "The text is in todo.txt",
    }
    refused = {
        "/recal x": "Try /recall.",
        "/forget": "Write /forget TEXT or #ID.",
        "/forget #999": "999",
        "/threads absent": "absent",
    }
    expected = answered | refused
    in_telegram = {line: answer_in(telegram, line) for line in expected}
    assert [line for line, words in expected.items() if words not in in_telegram[line]] == []
    terminal = cli("chat", stdin="\n".join(expected))
    assert terminal.out == "".join(f"{in_telegram[line]}\n" for line in answered)
    assert terminal.err == "".join(f"{in_telegram[line]}\n" for line in refused)


def test_forget_takes_an_id_only_with_its_sign_in_both_chats(bot, telegram, cli):
    fact = bot.agent.memory.remember("I like tea")
    card = answer_in(telegram, f"/forget #{fact.id}")
    assert "I like tea" in card and card in cli("chat", stdin=f"/forget #{fact.id}").err
    bot.agent.memory.remember("My locker code is 4417")
    card = answer_in(telegram, "/forget 4417")
    assert "locker code" in card and card in cli("chat", stdin="/forget 4417").err


def test_retry_and_work_begin_a_turn_in_telegram(bot, telegram, model):
    model.will("One.", "Two.")
    telegram.write("Count")
    telegram.shown("One.")
    telegram.write("/retry")
    telegram.shown("Two.")
    assert [each.text for each in bot.agent.threads.history()] == ["Count", "Two."]
    telegram.write("/work Dig a pond")
    eventually(lambda: any(run.terms.topology == "work" for run in bot.agent.runs.all()))


def test_a_group_cannot_retry_or_work(bot, telegram, model):
    for line, refusal in {"/retry": "edit your message", "/work Dig": "your own chat"}.items():
        telegram.write(line, chat=GROUP)
        assert telegram.shown(refusal).chat == OWNER
    assert model.asked() == []


def test_the_manual_lists_every_command():
    manual = (Path(__file__).parents[2] / "docs/reference/commands.md").read_text("utf-8")
    listed = re.findall(r"`/([a-z]+)", "".join(re.findall(r"^\| `/.*?` \|", manual, re.MULTILINE)))
    assert set(listed) >= set(COMMANDS)
