"""Reads Claude's conversations.json."""

from collections.abc import Iterator
from typing import Any

from .base import BRANCHES, MEDIA, ImportedMessage, Importer, branch, chat_id, label

_NO_PARENT = "00000000-0000-4000-8000-000000000000"


class Claude(Importer):
    """One conversations.json. Only each conversation's current branch is read."""

    format = "Claude"
    comes_with_files = True

    def read(self) -> Iterator[ImportedMessage]:
        with self.json() as stream:
            for conversation in stream.records():
                yield from self._lines(conversation)

    def _lines(self, conversation: dict[str, Any]) -> Iterator[ImportedMessage]:
        messages = {each["uuid"]: each for each in conversation["chat_messages"] or ()}
        if not messages:
            return
        leaf, parents = conversation.get("current_leaf_message_uuid"), _parents(messages)
        if leaf not in messages:
            answered = set(parents.values())
            leaves = [key for key in reversed(messages) if key not in answered] or list(messages)
            leaf = max(leaves, key=lambda key: messages[key].get("created_at") or "")
        path = branch(parents, leaf)
        self.skipped[BRANCHES] += len(messages) - len(path)
        thread, time = self.titled(conversation.get("name")), conversation.get("created_at")
        chat = chat_id(conversation.get("uuid"), path[0], time or thread, messages[path[0]])
        for key in path:
            message = messages[key]
            time = message.get("created_at") or time
            if not (role := self.role_of(message["sender"], thread)):
                continue
            # An attachment's text is not the sender's own word.
            files = max(len(message.get(name) or ()) for name in ("attachments", "files"))
            self.skipped[MEDIA] += files
            text = self.blocks_text(message.get("content") or message.get("text")).strip()
            if text or not (files or message.get("content")):
                yield ImportedMessage(chat, thread, label(key), self.time(time), role, role, text)


def _parents(messages: dict[str, Any]) -> dict[str, str | None]:
    """Each message's parent. One that names none that is there follows the one before it."""
    stated = {key: each.get("parent_message_uuid") for key, each in messages.items()}
    is_tree = any(parent in messages for parent in stated.values())
    return {
        key: parent if is_tree and (parent in messages or parent in (_NO_PARENT, None)) else before
        for (key, parent), before in zip(stated.items(), [None, *messages], strict=False)
    }
