"""Reads the text in a picture with Tesseract, a paragraph at a time."""

import io
from itertools import groupby
from typing import Any

import pytesseract
from PIL import Image, ImageOps

from .event import Fragment, Unreadable

MOST_PIXELS = 50_000_000

_SECONDS = 120
_LEAST_CONFIDENCE = 40


def picture_fragments(name: str, data: bytes, languages: str) -> list[Fragment]:
    """The picture's paragraphs. A screen shows anyone's words, so all of them are foreign."""
    words = [word for word in _words(name, _picture(name, data), languages) if word["text"].strip()]
    fragments = []
    for _, block in groupby(words, key=lambda word: word["block_num"]):
        found = list(block)
        if sum(word["conf"] for word in found) >= _LEAST_CONFIDENCE * len(found):
            lines = groupby(found, key=lambda word: (word["par_num"], word["line_num"]))
            text = "\n".join(" ".join(word["text"] for word in line) for _, line in lines)
            fragments.append(Fragment(text, _box(found), foreign=True))
    return fragments


def _picture(name: str, data: bytes) -> Image.Image:
    try:
        picture = Image.open(
            io.BytesIO(data), formats=["PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF"]
        )
        if picture.width * picture.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        return ImageOps.exif_transpose(picture).convert("RGBA")
    except Image.DecompressionBombError:
        raise Unreadable(name, f"has more than {MOST_PIXELS // 10**6} megapixels") from None
    except (OSError, ValueError, SyntaxError):
        raise Unreadable(
            name, "is a damaged picture, or not PNG, JPEG, WebP, GIF, BMP or TIFF"
        ) from None


def _words(name: str, picture: Image.Image, languages: str) -> list[dict[str, Any]]:
    try:
        # It would go on without a language that is missing, and misread that language's letters.
        if absent := set(languages.split("+")).difference(pytesseract.get_languages()):
            raise Unreadable(name, f"needs Tesseract's data for {', '.join(sorted(absent))}")
        columns = pytesseract.image_to_data(
            picture, languages, output_type=pytesseract.Output.DICT, timeout=_SECONDS
        )
    except pytesseract.TesseractNotFoundError:
        raise Unreadable(name, "is a picture. Install Tesseract to have it read") from None
    except RuntimeError:
        raise Unreadable(name, "is a picture that Tesseract gave up on") from None
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=False)]


def _box(words: list[dict[str, Any]]) -> str:
    left, top = min(word["left"] for word in words), min(word["top"] for word in words)
    right = max(word["left"] + word["width"] for word in words)
    bottom = max(word["top"] + word["height"] for word in words)
    return f"xywh={left},{top},{right - left},{bottom - top}"
