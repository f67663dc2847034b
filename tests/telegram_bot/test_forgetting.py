"""Telegram shows one preview of an erasure, and erases what is ticked in it."""

from helpers import eventually, write_history
from scripted import Say


def texts(agent, thread):
    return [each.text for each in agent.threads.history(thread)]


def press(telegram, card, label, then):
    telegram.press(card, label)
    eventually(lambda: then in card.buttons)


def test_rows_are_unticked_on_any_page_and_a_changed_list_is_shown_again(bot, telegram, tmp_path):
    agent = bot.agent
    (agent.home.workspace / "todo.txt").write_text("Call Eve")
    telegram.write("/forget Eve")
    assert "The text is in todo.txt" in telegram.shown("Nothing in memory").text
    said = [*(f"Eve wrote letter {number}" for number in range(9)), "We sing on Christmas Eve"]
    agent.memory.import_file(write_history(tmp_path / "past.jsonl", *said))
    holiday = agent.threads.history("past")[-1].id
    telegram.write("/forget Eve")
    card = telegram.shown("Erase for good? 10 messages.")
    assert "Eve wrote letter 0" in card.text and "todo.txt" in card.text
    press(telegram, card, "More", then="Back")
    press(telegram, card, f"☑ {holiday}", then=f"☐ {holiday}")
    assert "9 messages" in card.text
    agent.memory.remember("Eve has my keys")
    press(telegram, card, "Erase", then="More")
    assert "has changed" in card.text and len(texts(agent, "past")) == 10
    telegram.press(card, "Erase")
    assert "todo.txt" in telegram.shown("Erased: 1 fact, 9 messages.").text
    assert texts(agent, "past") == said[-1:]


def test_an_approval_s_ticks_count_and_a_restart_does_not_lose_them_unseen(
    start_bot, telegram, model, settled
):
    bot = start_bot()
    bot.agent.ask("Eve left me", "a")
    holiday = bot.agent.ask("We sing on Christmas Eve", "b").message_id
    model.will(Say(calls=[("memory_forget", {"ids": [], "matching": "Eve"})]))
    telegram.write("Forget my ex")
    card = telegram.shown("Erase for good? 4 messages.")
    assert "Always" not in card.buttons
    press(telegram, card, f"☑ {holiday}", then=f"☐ {holiday}")
    settled(bot)
    bot.stop()
    start_bot(bot.agent)
    press(telegram, card, "Allow once", then=f"☑ {holiday}")
    press(telegram, card, f"☑ {holiday}", then=f"☐ {holiday}")
    telegram.press(card, "Allow once")
    telegram.shown("That is erased: 2 messages.")
    assert (texts(bot.agent, "a"), len(texts(bot.agent, "b"))) == ([], 2)
