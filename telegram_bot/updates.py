"""Makes Telegram's raw updates readable, including those that aiogram's types refuse."""

from typing import Any

from aiogram import Bot
from aiogram.types import Message, Update
from pydantic import ValidationError

Json = dict[str, Any]

_MESSAGE_KEYS = ("message", "edited_message")
# Without these, nobody can tell whose words they are.
_IDENTITY = {"message_id", "date", "chat", "from", "sender_chat"}
_RELAYED = {"forward_origin", "via_bot"}
_UNKNOWN_AUTHOR = {"type": "hidden_user", "date": 1, "sender_user_name": "someone"}
_MEDIA_BLOCKS = ("photo", "video", "animation", "audio", "document", "voice_note")
_INLINE_KEYS = ("label", "summary", "text", "expression", "alternative_text", "button")
_NESTED_KEYS = ("blocks", "items", "caption", "credit", "buttons")
_DEEPEST = 100


def messages_in(update: Json) -> list[Json]:
    """The update's message, and the one that it replies to."""
    found = [update[key] for key in _MESSAGE_KEYS if isinstance(update.get(key), dict)]
    parents = [each.get("reply_to_message") for each in found]
    return found + [each for each in parents if isinstance(each, dict)]


def flatten_rich_messages(update: Json) -> None:
    """Gives a rich message a `text` like any other, and leaves only its files in its blocks."""
    for message in messages_in(update):
        if rich := message.get("rich_message"):
            media: list[Json] = []
            if text := _text_of(rich, media, 0).strip():
                message["text"] = text
            message["rich_message"] = {"blocks": media}


def parse_update(update: Json, bot: Bot) -> Update:
    """Parses the update, without the fields that are not as the Bot API documents them."""
    for message in reversed(messages_in(update)):
        _drop_malformed_fields(message)
    return Update.model_validate(update, context={"bot": bot})


def private_chat_of(update: Json) -> int | None:
    """The private chat that an update comes from, however little else can be read of it."""
    for message in messages_in(update)[:1]:
        chat = message.get("chat")
        if isinstance(chat, dict) and isinstance(chat.get("id"), int) and chat["id"] > 0:
            return chat["id"]
    return None


def _drop_malformed_fields(message: Json) -> None:
    try:
        Message.model_validate(message)
    except ValidationError as error:
        malformed = {str(problem["loc"][0]) for problem in error.errors() if problem["loc"]}
        for name in malformed - _IDENTITY:
            message.pop(name, None)
        if malformed & _RELAYED:  # They are still not the sender's own words.
            message.setdefault("forward_origin", _UNKNOWN_AUTHOR)


def _text_of(node: Any, media: list[Json], depth: int, joiner: str = "\n") -> str:
    """The words in rich blocks or rich text. It goes by field, so new kinds of block are read."""
    if isinstance(node, str):
        return node
    if depth > _DEEPEST or not isinstance(node, list | dict):
        return ""
    if isinstance(node, list):
        return joiner.join(_text_of(each, media, depth + 1, joiner) for each in node)
    if (kind := node.get("type")) in _MEDIA_BLOCKS and kind in node:
        media.append({"type": kind, kind: node[kind]})
    words = [_text_of(node.get(key), media, depth + 1, "") for key in _INLINE_KEYS]
    if node.get("has_checkbox"):
        words.append("[x]" if node.get("is_checked") else "[ ]")
    if isinstance(place := node.get("location"), dict):
        words.append(f"(Location: {place.get('latitude')}, {place.get('longitude')})")
    for key in ("url", "email_address", "phone_number"):
        if isinstance(address := node.get(key), str) and address not in words:
            words.append(f"({address})")
    rows = node["cells"] if isinstance(node.get("cells"), list) else []
    lines = [_text_of(row, media, depth + 1, " | ") for row in rows]
    for key in _NESTED_KEYS:
        lines.append(_text_of(node.get(key), media, depth + 1, "" if key == "credit" else "\n"))
    head, body = " ".join(filter(None, words)), "\n".join(filter(None, lines))
    return (" " if "label" in node else "\n").join(filter(None, [head, body]))
