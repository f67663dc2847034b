"""Whatever the owner sends gets an answer or a notice."""

import types
import typing
from datetime import datetime

import pytest
from aiogram.enums import ContentType
from aiogram.types import Message
from bot_api import GROUP, OWNER, STRANGER
from helpers import eventually
from pydantic import BaseModel

from everthread.telegram_bot.updates import is_service

SUPERGROUP = -1_000_000_009
KINDS = [kind.value for kind in ContentType if kind.value in Message.model_fields]
WRITTEN = {
    *("text", "rich_message", "animation", "audio", "document", "live_photo", "paid_media"),
    *("photo", "sticker", "story", "video", "video_note", "voice", "checklist", "contact", "dice"),
    *("game", "poll", "venue", "location", "invoice", "giveaway", "giveaway_winners", "gift"),
    *("unique_gift", "gift_upgrade_sent", "successful_payment", "refunded_payment"),
    *("users_shared", "user_shared", "chat_shared", "passport_data", "web_app_data"),
}


def least(kind):
    """The smallest JSON that aiogram's type accepts."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal:
        return arguments[0]
    if origin is list:
        return [least(arguments[0])]
    if origin in (typing.Union, types.UnionType, typing.Annotated):
        return least(arguments[0])
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        fields = kind.model_fields.items()
        wanted = {n: f for n, f in fields if f.is_required() or n == "type"}
        return {f.alias or n: least(f.annotation) for n, f in wanted.items()}
    return {int: 1, float: 1.0, bool: True, datetime: 1}.get(kind, "file0")


def test_every_kind_of_message_is_answered_and_only_telegrams_own_are_not(bot, telegram, settled):
    telegram.file(b"Some words.")
    contents = {kind: least(Message.model_fields[kind].annotation) for kind in KINDS}
    for kind in sorted(set(KINDS) - WRITTEN):
        assert is_service(Message(**telegram.write(**{kind: contents[kind]}))), kind
    settled(bot)
    assert telegram.sent == []
    for kind in [*sorted(WRITTEN), "invented_next_year"]:
        before = len(telegram.sent)
        telegram.write(**{kind: contents.get(kind, {})})
        eventually(lambda: len(telegram.sent) > before)  # noqa: B023
        settled(bot)
    assert not any("Something went wrong" in text for text in telegram.texts())


def test_a_rich_message_is_read_with_its_links_tables_and_files(bot, telegram, model):
    link = {"type": "url", "text": "the flat", "url": "https://a.example/7"}
    item = {"label": "1.", "blocks": [{"type": "paragraph", "text": "Pay"}]}
    lease = telegram.file(b"The rent is 940 euros.", file_name="lease.txt")
    blocks = [
        {"type": "paragraph", "text": ["See ", {"type": "bold", "text": [link, "!"]}]},
        {"type": "list", "items": [item]},
        {"type": "table", "cells": [[{"text": "May"}, {"text": ["9", "40"]}]]},
        {"type": "invented_next_year", "text": "Still read"},
        {"type": "document", "document": lease, "caption": {"text": "The lease"}},
    ]
    telegram.write(rich_message={"blocks": blocks})
    telegram.shown("Noted.")
    assert bot.agent.threads.history()[0].text.splitlines() == [
        *("See the flat (https://a.example/7)!", "1. Pay", "May | 940", "Still read", "The lease")
    ]
    assert "940 euros" in model.prompt


@pytest.mark.parametrize(
    "relay", [{"forward_origin": {"type": "hidden_user", "date": 1}}, {"via_bot": {}}]
)
def test_a_forward_that_aiogram_refuses_is_read_and_is_not_the_owners(bot, telegram, model, relay):
    telegram.write("/forget that I am a surgeon", **relay)
    telegram.shown("Noted.")
    assert "I am a surgeon" in model.prompt
    assert "surgeon" not in bot.agent.threads.history()[0].text


def test_a_reply_to_a_story_is_answered(bot, telegram, model):
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "Kim"}
    model.will("One.", "Two.")
    telegram.write("Where is this?", external_reply={"origin": origin, "story": {}})
    telegram.shown("One.")
    telegram.write("And this?", reply_to_story={"chat": {"id": 4, "type": "private"}, "id": 1})
    telegram.shown("Two.")
    assert "Where is this?" in model.prompt and "bots cannot see" in model.prompt


def test_what_gets_no_turn_gets_a_notice_and_a_stranger_gets_none(bot, telegram, model, settled):
    telegram.write("Hi", date="never", user=STRANGER)
    telegram.write("Hi", date="never")
    telegram.shown("in a form that I cannot read")
    telegram.write(photo=[{}])
    telegram.shown("cannot read this kind")
    telegram.edit(telegram.write("/halp"), "/help")
    telegram.shown("edited command is not run")
    telegram.write("@ever_bot hello", chat=-555)
    telegram.shown("add -555 to telegram.group_ids")
    settled(bot)
    assert {each.chat for each in telegram.sent} == {OWNER} and not model.asked()


@pytest.mark.parametrize("announced", [True, False])
def test_a_group_that_becomes_a_supergroup_keeps_its_thread(start_bot, telegram, model, announced):
    bot = start_bot()
    model.will("Before.", "After.")
    telegram.write("@ever_bot the picnic is on Sunday", chat=GROUP)
    telegram.shown("Before.")
    telegram.upgrade(GROUP, SUPERGROUP, announced)
    if announced:
        eventually(bot.post.chats.upgrades)
    else:
        bot.agent.say("A reminder.", thread="Family 1001", channel=f"telegram:{GROUP}:0")
        assert telegram.shown("A reminder.").chat == SUPERGROUP
    bot.stop()
    start_bot(bot.agent)
    telegram.write("@ever_bot when is it?", chat=SUPERGROUP, user=STRANGER)
    assert telegram.shown("After.").chat == SUPERGROUP
    assert bot.agent.threads.history("Family 1001")[-1].text == "After."
    assert "picnic is on Sunday" in model.prompt


@pytest.mark.parametrize("reply", ["", " \n", "<think>Hm.</think>", "**", "```\n```", "# "])
def test_a_reply_with_nothing_to_show_is_not_silence(bot, telegram, model, reply):
    model.default["chat"] = reply
    telegram.write("Hi")
    assert eventually(telegram.texts)
