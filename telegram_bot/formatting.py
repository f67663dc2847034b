"""Markdown as Telegram's text and entities, in parts that fit a message."""

import re
from dataclasses import dataclass

from aiogram.types import MessageEntity
from telegramify_markdown import RenderConfig, convert, split_entities

MESSAGE_UNITS = 4096
"""Telegram counts UTF-16 units, so an emoji costs two."""

# The converter drops what looks like HTML, and reads prices as formulas and `||` as a spoiler.
# Noncharacters of the same width stand in for those marks while it works.
_STAND_INS = {"<": "\ufdd0", "$": "\ufdd1", "||": "\ufdd2\ufdd2"}
_MISREAD = re.compile(r"(?<!\\)(?:<(?!https?://)|(?<!\$)\$(?!\$)|\|\|(?![ :]?-))")
_RESTORED = str.maketrans("\ufdd0\ufdd1\ufdd2", "<$|")
_STYLE = RenderConfig.isolated()
for _level in range(1, 5):
    setattr(_STYLE.markdown_symbol, f"heading_level_{_level}", "")
_STYLE.markdown_symbol.unordered_list_item = "•"
_STYLE.markdown_symbol.task_uncompleted = "☐"


@dataclass(frozen=True)
class Piece:
    text: str
    entities: list[MessageEntity]


def plain(text: str) -> list[Piece]:
    return [Piece(part, []) for part, _ in split_entities(text, [], MESSAGE_UNITS)]


def formatted(markdown: str) -> list[Piece]:
    text, entities = convert(_MISREAD.sub(lambda m: _STAND_INS[m[0]], markdown), config=_STYLE)
    if not text.strip():
        return plain(markdown)
    for entity in entities:
        entity.url = entity.url and entity.url.translate(_RESTORED)
    # A tg:// link would mention a user or act in the app.
    kept = [each for each in entities if _is_harmless(each.type, each.url)]
    return [
        Piece(part, [MessageEntity(**each.to_dict()) for each in within])
        for part, within in split_entities(text.translate(_RESTORED), kept, MESSAGE_UNITS)
    ]


def _is_harmless(kind: str, url: str | None) -> bool:
    if kind == "text_link":
        return bool(re.match(r"https?://\S", url or "", re.IGNORECASE))
    return kind not in ("text_mention", "custom_emoji")


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"
