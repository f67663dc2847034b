"""A stretch of messages, as a model is shown it."""

from collections.abc import Sequence

from ....memory.background_model import BackgroundModel, numbered
from ....memory.quoting import as_one_line, author, stamp
from ....models.tokens import head_within
from ....record.items import Item

FRAME_TOKENS = 12
"""What a message's number, time and speaker take."""


def transcript(messages: Sequence[Item], desk: BackgroundModel) -> str:
    """If they do not fit, the longest are cut."""
    room, most = desk.reading_tokens - FRAME_TOKENS * len(messages), desk.reading_tokens
    while most > 20 and sum(min(item.tokens, most) for item in messages) > room:
        most = most * 3 // 4
    lines = [
        f"[{stamp(item.time, desk.zone)}] {author(item, 'Assistant')}: "
        + as_one_line(head_within(item.text or "", most) + "…" * (item.tokens > most))
        for item in messages
    ]
    return f"<messages>\n{numbered(lines)}\n</messages>"
