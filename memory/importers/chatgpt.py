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
    chat_id,
    keyword,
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
    comes_with_files = True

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
        thread = self.titled(conversation.get("title"))
        times = (messages[key].get("create_time") for key in path)
        time = conversation.get("create_time") or next(filter(None, times), None)
        stated = conversation.get("conversation_id") or conversation.get("id")
        chat = chat_id(stated, path[0], time or thread, messages[path[0]].get("content"))
        for key in path:
            message = messages[key]
            time = message.get("create_time") or time
            if not (role := self.role_of(message["author"]["role"], thread)):
                continue
            content = message["content"]
            kind = keyword(content.get("content_type", "text"))
            if reason := _why_left_out(message, kind):
                self.skipped[reason] += 1
                continue
            if kind not in ("text", "multimodal_text"):
                self.leave_out_unknown(thread, kind, "kind of content")
                continue
            parts = content.get("parts") or content.get("text") or []
            parts = parts if isinstance(parts, list) else [parts]
            media = sum(isinstance(part, dict) and not part.get("text") for part in parts)
            self.skipped[MEDIA] += media
            if (text := _text(parts)) or not media:
                said = self.time(time) if time else self.file.modified
                yield ImportedMessage(
                    chat, thread, label(key), said, role, role, text, dated=bool(time)
                )


def _why_left_out(message: dict[str, Any], kind: str) -> str | None:
    if kind in ("thoughts", "reasoning_recap") or message.get("channel") == "analysis":
        return REASONING
    if keyword(message.get("recipient") or "all") != "all" or kind == "code":
        return TOOLS
    if (message.get("metadata") or {}).get("is_visually_hidden_from_conversation"):
        return "hidden messages"
    if kind in ("user_editable_context", "model_editable_context", "system_error"):
        return SYSTEM
    return None


def _text(parts: list[Any]) -> str:
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    text = "\n".join(filter(None, texts))
    if not text.isascii() and any(mark in text for mark in "†\ue200\ue201\ue202\ue203\ue204"):
        text = _MARKUP.sub("", _NAME_CARD.sub(r"\1", text))
    return text.strip()
