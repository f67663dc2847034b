"""Reads a PDF: its text and scans with PDFium, and its form values and comments with pypdf."""

import io
import logging
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import cache
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from .content import (
    EMBEDDED_FILES,
    ENCRYPTED,
    PICTURES,
    DocumentContent,
    Page,
    UnreadableDocument,
    check_length,
)
from .pictures import Ocr

PAGES = 20_000

_SCAN_DPI = 250
_SCAN_PIXELS = 16_000_000
# Pictures that fill this share of a page may be a scan, unless more text than a stamp lies on them.
_SCAN_SHARE = 0.08
_STAMP_CHARS = 300
_LABEL_WORDS = 8
# PDFium writes U+FFFE for a hyphen at a line's end.
_SPLIT_WORD = re.compile(r"\b(\w+)(?:\ufffe\n?|(?<=[^\W\d])[-\u2010\xad]\n)(?=(\w+))")
_WORD = re.compile(r"\w+(?:-\w+)?")
# How often a word of the dictionary must occur to be taken for half of a compound.
_COMMON = 1_000
_ENGLISH_SHARE = 0.6

_Box = tuple[float, float, float, float]


def read_pdf(data: bytes, ocr: Ocr) -> DocumentContent:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UnreadableDocument(ENCRYPTED) from None
        raise UnreadableDocument("is a damaged or cut-off PDF") from None
    content, texts, length = DocumentContent("pdf"), [], 0
    annotated = cache(lambda: _annotated_pages(data))
    with closing(document):
        if len(document) > PAGES:
            raise UnreadableDocument(f"has more than {PAGES:,} pages")
        content.left_out[EMBEDDED_FILES] = document.count_attachments()
        if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
            content.left_out["forms that only Adobe's reader shows"] = 1
        for index in range(len(document)):
            parts = []
            try:
                with closing(document[index]) as page:
                    parts.append(_page_text(page, ocr, content))
                    if raw.FPDFPage_GetAnnotCount(page):
                        notes = _annotations(annotated()[index], page.get_textpage())
                        parts.append("\n".join(dict.fromkeys(notes)))
            except Exception:  # noqa: BLE001  pypdf raises all kinds, and other pages may be sound.
                content.left_out["damaged forms or comments" if parts else "damaged pages"] += 1
            texts.append("\n\n".join(parts))
            check_length(length := length + len(texts[-1]))
    content.pages = [Page(number, text) for number, text in enumerate(_rejoined(texts), 1)]
    return content


def _page_text(page: pdfium.PdfPage, ocr: Ocr, content: DocumentContent) -> str:
    layer = page.get_textpage()
    text = as_stored = layer.get_text_range().replace("\r\n", "\n")
    objects: list[Any] = list(page.get_objects())
    boxes = [_box_on_page(each) for each in objects if each.type == raw.FPDF_PAGEOBJ_IMAGE]
    written = [each for each in objects if each.type == raw.FPDF_PAGEOBJ_TEXT]
    hidden = raw.FPDF_TEXTRENDERMODE_INVISIBLE
    if _is_garbled(layer):
        text, written = "", []
    if not text.strip():
        is_scan = bool(objects)  # Letters may also be drawn as outlines.
    elif any(raw.FPDFTextObj_GetTextRenderMode(each) == hidden for each in written):
        return text  # The scanner has done the OCR.
    else:
        bare = [box for box in boxes if len(layer.get_text_bounded(*box)) < _STAMP_CHARS]
        area = sum((right - left) * (top - bottom) for left, bottom, right, top in bare)
        is_scan = area >= _SCAN_SHARE * math.prod(page.get_size())
    if not is_scan:
        content.left_out[PICTURES] += len(boxes)
        return text
    for each in written:  # What is known exactly is not read again.
        raw.FPDFTextObj_SetTextRenderMode(each, hidden)
    try:
        ocr.check()
        scanned = ocr.text(_rendered(page), content)
    except UnreadableDocument as error:
        content.left_out[f"a page that {error.cause}"] += 1
        return as_stored
    if not scanned and text.strip():
        content.left_out[PICTURES] += len(boxes)
    elif not scanned:
        content.left_out["pages in which OCR found no text"] += 1
    known = set(text.split("\n"))
    return "\n".join([text, "", *(x for x in scanned.split("\n") if not x or x not in known)])


def _is_garbled(layer: pdfium.PdfTextPage) -> bool:
    """Whether the page's fonts do not say which letters they draw, so that only OCR can tell."""
    sample = range(0, layer.count_chars(), layer.count_chars() // 40 + 1)
    unknown = sum(raw.FPDFText_HasUnicodeMapError(layer, index) == 1 for index in sample)
    return unknown > len(sample) / 2


def _box_on_page(picture: pdfium.PdfObject) -> _Box:
    box, holder = picture.get_bounds(), picture.container
    while holder:
        box, holder = holder.get_matrix().on_rect(*box), holder.container
    return box


def _rendered(page: pdfium.PdfPage) -> Any:
    scale = min(_SCAN_DPI / 72, math.sqrt(_SCAN_PIXELS / math.prod(page.get_size())))
    return page.render(scale, grayscale=True, draw_annots=False).to_pil()  # pyright: ignore[reportArgumentType]


def _annotated_pages(data: bytes) -> Any:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # What matters is raised.
    return PdfReader(io.BytesIO(data)).pages


def _annotations(page: Any, layer: pdfium.PdfTextPage) -> Iterator[str]:
    """A line for each filled field, comment and link."""
    for reference in page.annotations or ():
        if not (note := reference.get_object()):
            continue
        if note.get("/Subtype") == "/Widget":
            if value := _value_of(note):
                yield f"{_label_of(note, layer)}: {value}"
        elif "/A" in note and "/URI" in note["/A"]:
            yield f"Link: {note['/A']['/URI']}"
        elif "/Contents" in note and note["/Contents"] and note.get("/Subtype") != "/Link":
            yield f"Comment: {note['/Contents']}"


def _label_of(field: Any, layer: pdfium.PdfTextPage) -> str:
    """A field's description, or else its name, often a code, with the words on its left."""
    if described := field.get_inherited("/TU"):
        return described
    name = field.get_inherited("/T") or "Field"
    if field.get_inherited("/FT") == "/Btn" or "/Rect" not in field:
        return name
    left, bottom, _, top = (float(each.get_object()) for each in field["/Rect"])
    beside = layer.get_text_bounded(0, bottom, left, top).split()[-_LABEL_WORDS:]
    return f"{' '.join(beside).rstrip(':')} [{name}]" if beside else name


def _value_of(field: Any) -> str:
    value = field.get_inherited("/V")
    if hasattr(value, "get_data"):  # A long text is a stream.
        from pypdf.generic import create_string_object

        value = create_string_object(value.get_data())
    if field.get_inherited("/FT") == "/Btn":
        return "" if value in (None, "/Off") else str(value).removeprefix("/")
    options = (each.get_object() for each in field.get_inherited("/Opt") or ())
    labels = {each[0]: each[1] for each in options if isinstance(each, list)}
    chosen = value if isinstance(value, list) else [value]
    return ", ".join(labels.get(each, each) for each in chosen if isinstance(each, str)).strip()


def _rejoined(pages: list[str]) -> list[str]:
    """The pages, with each word that was split at a line's end whole again."""
    words = {
        word for page in pages for word in _WORD.findall(_SPLIT_WORD.sub(r"\1_", page).lower())
    }

    @cache
    def english() -> Mapping[str, int]:
        """How common each English word is. It is empty for a text in another language."""
        from spellchecker import SpellChecker

        known = SpellChecker().word_frequency.dictionary
        plain = [word for word in words if word.isalpha()]
        return known if sum(x in known for x in plain) >= _ENGLISH_SHARE * len(plain) else {}

    def join(match: re.Match[str]) -> str:
        start, end = match[1].lower(), match[2].lower()
        if start + end in words:
            return match[1]
        is_name = match[2].istitle() or match[2][0].isdigit()
        if is_name or f"{start}-{end}" in words:
            return f"{match[1]}-"
        if start + end in english():
            return match[1]
        # Typesetters break a word that has hyphens, such as "mother-in-law", only at those.
        text = match.string
        is_chain = text.endswith("-", 0, match.start()) or text.startswith("-", match.end(2))
        are_common = len(end) > 3 and all(english().get(x, 0) >= _COMMON for x in (start, end))
        are_used = len(start) > 3 and {start, end} <= words
        return f"{match[1]}-" if (is_chain and english()) or are_common or are_used else match[1]

    return [_SPLIT_WORD.sub(join, page).replace("\ufffe", "-") for page in pages]
