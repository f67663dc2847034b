"""Reads the text in a picture, a paragraph at a time."""

from ...memory.reading.pictures import Ocr, open_picture, upright
from .event import Fragment


def picture_fragments(data: bytes, languages: str) -> list[Fragment]:
    """The picture's paragraphs. A screen shows anyone's words, so all of them are foreign."""
    return [
        Fragment(block.text, f"xywh={','.join(map(str, block.box))}", foreign=True)
        for block in Ocr(languages).blocks(upright(open_picture(data)))
        if block.is_legible
    ]
