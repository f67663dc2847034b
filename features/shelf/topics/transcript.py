"""A stretch of messages, as a model is shown it."""

from collections.abc import Sequence

from ....memory.background_model import BackgroundModel, numbered
from ....memory.quoting import as_one_line, author, stamp
from ....models.tokens import head_within
from ....record.items import Item

FRAME_TOKENS = 12
"""What a message's number, time and speaker take."""


def transcript(messages: Sequence[Item], model: BackgroundModel) -> str:
    """The messages as a model is shown them. If they do not fit, the longest are cut."""
    room, most = model.reading_tokens - FRAME_TOKENS * len(messages), model.reading_tokens
    while most > 20 and sum(min(item.tokens, most) for item in messages) > room:
        most = most * 3 // 4
    lines = []
    for item in messages:
        text = head_within(item.text or "", most) + ("…" if item.tokens > most else "")
        lines.append(
            f"[{stamp(item.time, model.zone)}] {author(item, 'Assistant')}: {as_one_line(text)}"
        )
    return f"<messages>\n{numbered(lines)}\n</messages>"
