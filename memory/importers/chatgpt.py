"""Reads ChatGPT's conversations.json."""

import re
from collections.abc import Iterator
from typing import Any

from .base import (
    BRANCHES,
    MEDIA,
    REASONING,
    SYSTEM,
    TOOLS,
    ImportedMessage,
    Importer,
    branch,
    label,
)

# Citations and cards stand between private-use characters. A card for a name holds the name.
_NAME_CARD = re.compile(
    r'\ue200(?:product_)?entity\ue202\["[^"]*", ?"([^"]*)"[^\ue200\ue201]*\ue201'
)
_MARKUP = re.compile(r"\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]|【[\d:]+†[^】]{0,200}】")


class ChatGpt(Importer):
    """One conversations.json. Only each conversation's current branch is read."""

    format = "ChatGPT"

    def read(self) -> Iterator[ImportedMessage]:
        with self.json() as stream:
            for conversation in stream.records():
                yield from self._lines(conversation)

    def _lines(self, conversation: dict[str, Any]) -> Iterator[ImportedMessage]:
        nodes = conversation["mapping"] or {}
        parents = {key: node.get("parent") for key, node in nodes.items()}
        messages = {key: node["message"] for key, node in nodes.items() if node.get("message")}
        leaf = conversation.get("current_node")
        if leaf not in nodes:
            leaves = parents.keys() - parents.values()
            ends = [key for key in reversed(nodes) if key in leaves]
            leaf = max(
                ends, key=lambda key: messages.get(key, {}).get("create_time") or 0, default=None
            )
        path = [key for key in branch(parents, leaf) if key in messages]
        self.skipped[BRANCHES] += len(messages) - len(path)
        if not path:
            return
        chat = label(conversation.get("conversation_id") or conversation.get("id") or path[0])
        thread = self.titled(conversation.get("title"))
        times = (messages[key].get("create_time") for key in path)
        time = conversation.get("create_time") or next(filter(None, times), None)
        for key in path:
            message = messages[key]
            time = message.get("create_time") or time
            if reason := _why_left_out(message):
                self.skipped[reason] += 1
                continue
            role, parts = message["author"]["role"], message["content"].get("parts") or []
            text = _text(parts)
            if not text and any(isinstance(part, dict) for part in parts):
                self.skipped[MEDIA] += 1
            else:
                said = self.time(time) if time else self.file.modified
                yield ImportedMessage(
                    chat, thread, label(key), said, role, role, text, dated=bool(time)
                )


def _why_left_out(message: dict[str, Any]) -> str | None:
    role, kind = message["author"]["role"], message["content"].get("content_type", "text")
    if kind in ("thoughts", "reasoning_recap") or message.get("channel") == "analysis":
        return REASONING
    if role == "tool" or message.get("recipient") not in (None, "all") or kind == "code":
        return TOOLS
    if role not in ("user", "assistant") or kind not in ("text", "multimodal_text"):
        return SYSTEM
    if (message.get("metadata") or {}).get("is_visually_hidden_from_conversation"):
        return "hidden messages"
    return None


def _text(parts: list[Any]) -> str:
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    text = "\n".join(filter(None, texts))
    if not text.isascii() and any(mark in text for mark in "†\ue200\ue201\ue202\ue203\ue204"):
        text = _MARKUP.sub("", _NAME_CARD.sub(r"\1", text))
    return text.strip()
