"""Opens pictures, and reads the text in them with Tesseract."""

import io
import re
import warnings
from dataclasses import dataclass
from itertools import groupby
from time import monotonic
from typing import TYPE_CHECKING, Any

from .content import DocumentContent, Page, UnreadableDocument

if TYPE_CHECKING:
    from PIL.Image import Image

PIXELS = 60_000_000

_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0"
    rb"|....ftyp(?:avif|hei[cxms]|hev[cx]|m[is]f1)",
    re.DOTALL,
)
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "TIFF", "BMP", "AVIF", "HEIF")
_DAMAGED = "is a damaged picture, or a rare kind. Use JPEG, PNG or HEIC"
_PAGE_SECONDS = 120
_LEAST_CONFIDENCE = 40


def is_image(data: bytes) -> bool:
    return bool(_SIGNATURE.match(data))


def open_picture(data: bytes) -> "Image":
    """The picture, not yet decoded."""
    import pillow_heif
    from PIL import Image

    pillow_heif.register_heif_opener()
    try:
        with warnings.catch_warnings(action="ignore"):
            return Image.open(io.BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise _too_large() from None
    except (OSError, ValueError, SyntaxError):
        raise UnreadableDocument(_DAMAGED) from None


def upright(picture: "Image") -> "Image":
    """The picture decoded, in RGB or RGBA, and turned as its camera was held."""
    from PIL import ImageOps

    if picture.width * picture.height > PIXELS:
        raise _too_large()
    try:
        picture = ImageOps.exif_transpose(picture)
        return picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError):
        raise UnreadableDocument(_DAMAGED) from None


def _too_large() -> UnreadableDocument:
    return UnreadableDocument(f"has more than {PIXELS // 10**6} million pixels")


@dataclass(frozen=True)
class TextBlock:
    """A paragraph in a picture."""

    text: str
    box: tuple[int, int, int, int]
    """Left, top, width and height, in pixels."""
    is_legible: bool


@dataclass(frozen=True)
class Ocr:
    """Tesseract, with its languages and the `monotonic` time after which it starts no more."""

    languages: str
    deadline: float = float("inf")

    def check(self) -> None:
        """Raise the reason why it cannot read a picture now, if there is one."""
        if (installed := _languages()) is None:
            raise UnreadableDocument("needs OCR. Install Tesseract to have it read")
        # It would go on without a language that is missing, and misread that language's letters.
        if absent := set(self.languages.split("+")) - installed:
            raise UnreadableDocument(f"needs Tesseract's data for {', '.join(sorted(absent))}")
        if monotonic() > self.deadline:
            raise UnreadableDocument("needs more time for OCR than one document gets")

    def blocks(self, picture: "Image", *, sparse: bool = False) -> list[TextBlock]:
        """The paragraphs or, with `sparse`, the scattered labels of such as a toolbar."""
        import pytesseract

        self.check()
        picture.format = None  # It refuses the formats that it does not know, though decoded.
        # Mode 1 also finds a page that was scanned sideways or upside down.
        mode = "--psm 1" if "osd" in (_languages() or ()) else ""
        if sparse:
            mode = "--psm 11"
        try:
            columns = pytesseract.image_to_data(
                picture, self.languages, mode, output_type="dict", timeout=_PAGE_SECONDS
            )
        except RuntimeError:
            raise UnreadableDocument("is a picture that Tesseract gave up on") from None
        rows = (dict(zip(columns, x, strict=True)) for x in zip(*columns.values(), strict=False))
        words = (word for word in rows if word["text"].strip())
        return [_block([*block]) for _, block in groupby(words, key=lambda x: x["block_num"])]

    def text(self, picture: "Image", content: DocumentContent) -> str:
        """The legible text. What is not is counted in `content`."""
        blocks = self.blocks(picture)
        if blocks and not _is_mostly_legible(blocks):  # It needs much text to tell which way is up.
            turned = (self.blocks(picture.rotate(angle, expand=True)) for angle in (180, 90, 270))
            blocks = next(filter(_is_mostly_legible, turned), blocks)
        content.left_out["illegible parts of scans"] += sum(not x.is_legible for x in blocks)
        return "\n\n".join(block.text for block in blocks if block.is_legible)


def _is_mostly_legible(blocks: list[TextBlock]) -> bool:
    legible = sum(len(block.text) for block in blocks if block.is_legible)
    return legible > sum(len(block.text) for block in blocks) / 2


def _languages() -> set[str] | None:
    import pytesseract

    try:
        return set(pytesseract.get_languages())
    except pytesseract.TesseractNotFoundError:
        return None


def _block(words: list[dict[str, Any]]) -> TextBlock:
    lines = groupby(words, key=lambda word: (word["par_num"], word["line_num"]))
    text = "\n".join(" ".join(word["text"] for word in line) for _, line in lines)
    left, top = min(word["left"] for word in words), min(word["top"] for word in words)
    right = max(word["left"] + word["width"] for word in words)
    bottom = max(word["top"] + word["height"] for word in words)
    is_legible = sum(word["conf"] for word in words) >= _LEAST_CONFIDENCE * len(words)
    return TextBlock(text, (left, top, right - left, bottom - top), is_legible)


def read_picture(data: bytes, ocr: Ocr) -> DocumentContent:
    picture, content = open_picture(data), DocumentContent("picture")
    # The further frames of other formats are an animation or a depth map.
    pages = getattr(picture, "n_frames", 1) if picture.format == "TIFF" else 1
    if pages == 1:
        content.pages.append(Page(None, ocr.text(upright(picture), content)))
        return content
    for index in range(pages):
        try:
            ocr.check()
            picture.seek(index)
            content.pages.append(Page(index + 1, ocr.text(upright(picture), content)))
        except UnreadableDocument as error:
            content.left_out[f"a page that {error.cause}"] += 1
    return content
