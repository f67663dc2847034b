"""Tells a document's format by its content, and reads it in a child process with capped memory."""

import asyncio
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, tzinfo
from pathlib import PurePath
from time import monotonic

from ...config.errors import InputError, one_line
from ...config.limits import DOCUMENT_BYTES, storable
from ...models.subprocess_worker import SubprocessWorker
from .content import ENCRYPTED, DocumentContent, Page, UnreadableDocument, check_length
from .mail.files import is_mail, read_mail
from .pictures import Ocr, is_image, read_picture
from .sheets import looks_like_csv, read_csv, read_workbook
from .text import decode_text, read_html, unfold_characters

SUFFIXES = (
    *(".txt", ".md", ".markdown", ".html", ".htm", ".xhtml", ".pdf", ".epub", ".rtf"),
    *(".docx", ".docm", ".doc", ".odt", ".pptx", ".ppsx", ".ppt", ".odp"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".csv", ".tsv"),
    *(".ics", ".ical", ".vcf", ".vcard"),
)
"""The endings of the files that are taken from a folder as documents."""

MEMORY_BYTES = 1_500_000_000
IMPORT_SECONDS = 3_600
WAITING_SECONDS = 120

# Text up to this size can do no harm, and a folder of notes need not wait for a process.
_SMALL_BYTES = 500_000
_PDF = re.compile(rb"(?:\xef\xbb\xbf)?\s*%PDF-|.{1,1024}?%PDF-\d\.\d\s+%[\x80-\xff]", re.DOTALL)
_OFFICE = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")
_ENCRYPTED_OFFICE = "EncryptedPackage".encode("utf-16-le")
_HTML = re.compile(
    r"\s*(<\?xml[^>]*>\s*)?(?><!--.*?-->\s*)*<(!doctype (html|netscape)|html|head|body|meta)\b",
    re.I | re.S,
)
_STARTS_WITH_TAG = re.compile(r"\s*<(div|p|table|h[1-6])[\s>]", re.I)
_CALENDAR = re.compile(r"\s*BEGIN:VCALENDAR", re.I)
_VCARD = re.compile(r"\s*BEGIN:VCARD", re.I)
_FOLDED = re.compile(rb"(?:\xef\xbb\xbf)?\s*BEGIN:V(?:CALENDAR|CARD)", re.I)
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1a]")
_UNKNOWN = "is no document, table, picture or text that can be read"
_TOO_HEAVY = f"is damaged, or needs more than {MEMORY_BYTES / 10**9:g} GB of memory"

# Two, so that a long import does not hold up an attachment.
_import_parser, _waiting_parser = SubprocessWorker(), SubprocessWorker()


def read_document(
    name: str, data: bytes, ocr_languages: str = "eng", zone: tzinfo = UTC
) -> DocumentContent:
    """Read a document, however long its scans take. Raises UnreadableDocument."""
    if _is_small_text(data):
        return read_here(name, data, Ocr(ocr_languages), zone)
    with _child_errors(IMPORT_SECONDS):
        return _import_parser.call_blocking(
            _read_capped, name, data, ocr_languages, IMPORT_SECONDS, zone, seconds=IMPORT_SECONDS
        )


async def aread_document(
    name: str,
    data: bytes,
    ocr_languages: str = "eng",
    seconds: float = WAITING_SECONDS,
    zone: tzinfo = UTC,
) -> DocumentContent:
    """Read a document that someone waits for. Scans that it has no time for are left out."""
    if _is_small_text(data):
        return await asyncio.to_thread(read_here, name, data, Ocr(ocr_languages), zone)
    with _child_errors(seconds):
        return await _waiting_parser.call(
            _read_capped, name, data, ocr_languages, seconds, zone, seconds=seconds
        )


def is_binary_document(data: bytes) -> bool:
    """Whether these bytes start as a PDF, or as a file of an office program."""
    return data.startswith(_OFFICE) or bool(_PDF.match(data))


def check_size(size: int) -> None:
    if size > DOCUMENT_BYTES:
        raise UnreadableDocument(f"is larger than {DOCUMENT_BYTES // 10**6} MB")


def _is_small_text(data: bytes) -> bool:
    check_size(len(data))
    is_text = not (is_binary_document(data) or is_image(data) or is_mail(".eml", data))
    return len(data) <= _SMALL_BYTES and is_text


@contextmanager
def _child_errors(seconds: float) -> Iterator[None]:
    deadline = monotonic() + seconds
    try:
        yield
    except UnreadableDocument:
        raise
    except InputError:
        is_late = monotonic() >= deadline
        cause = f"took more than {seconds:g} seconds to read" if is_late else _TOO_HEAVY
        raise UnreadableDocument(cause) from None


def _read_capped(
    name: str, data: bytes, languages: str, seconds: float, zone: tzinfo
) -> DocumentContent:
    """Read in the child process, where a parser may crash or run out of memory."""
    # Threads make Tesseract slower on few cores, and each of numpy's takes memory.
    os.environ.update(OMP_THREAD_LIMIT="1", OPENBLAS_NUM_THREADS="1")
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):  # There is a lower limit already.
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    return read_here(name, data, Ocr(languages, monotonic() + seconds * 0.7), zone)


def read_here(name: str, data: bytes, ocr: Ocr, zone: tzinfo = UTC) -> DocumentContent:
    """Read in this process, with no cap on memory or time."""
    try:
        content = _parsed(PurePath(name).suffix.lower(), data, ocr, zone)
    except UnreadableDocument:
        raise
    except MemoryError:
        raise UnreadableDocument(_TOO_HEAVY) from None
    except Exception as error:
        raise UnreadableDocument(f"is damaged ({one_line(error, 100)})") from error
    check_length(sum(len(page.text) for page in content.pages))
    content.pages = [replace(page, text=_tidied(page.text)) for page in content.pages]
    content.left_out["damaged characters"] = sum(x.text.count("\ufffd") for x in content.pages)
    content.left_out = +content.left_out
    is_empty_calendar = content.format == "calendar" and not content.faults
    if not (any(page.text for page in content.pages) or is_empty_calendar):
        only = f", only {content.omissions}" if content.omissions else ""
        raise UnreadableDocument(f"holds no text{only}")
    return content


def _parsed(suffix: str, data: bytes, ocr: Ocr, zone: tzinfo) -> DocumentContent:
    if is_mail(suffix, data):
        return read_mail(data, lambda name, attached: read_here(name, attached, ocr, zone))
    if data.startswith(_OFFICE):
        return _office_file(data)
    if _PDF.match(data):
        from .pdf import read_pdf

        return read_pdf(data, ocr)
    if is_image(data):
        return read_picture(data, ocr)
    if re.fullmatch(r"\.crypt\d+", suffix):
        raise UnreadableDocument("is an encrypted WhatsApp backup. Use Export chat in the app")
    if _FOLDED.match(data):
        data = unfold_characters(data)
    text = decode_text(data).replace("\r\n", "\n").replace("\r", "\n")
    start = text[:16_384]
    # A stray one does not make it binary, nor do a few in a file that is named as text.
    strays = 10 if suffix in (".txt", ".md", ".markdown") else 1
    if len(_CONTROL.findall(start)) > strays + len(start) // 50:
        raise UnreadableDocument(_UNKNOWN)
    if _CALENDAR.match(text):
        from .calendars import read_calendar

        return read_calendar(text, zone)
    if _VCARD.match(text):
        from .contacts import read_contacts

        return read_contacts(text)
    is_markdown = suffix in (".md", ".markdown")
    is_fragment = not is_markdown and _STARTS_WITH_TAG.match(text)
    if _HTML.match(text) or is_fragment or suffix in (".html", ".htm", ".xhtml"):
        return read_html(text)
    if suffix in (".csv", ".tsv"):
        return read_csv(storable(text))
    if not is_markdown and looks_like_csv(text):  # It is a guess, so the text stays as written.
        return DocumentContent("csv", [Page(None, text)], read_csv(text).tables)
    return DocumentContent("text", [Page(None, text)])


def _office_file(data: bytes) -> DocumentContent:
    import anydoc

    from .office import open_package, read_office

    if not open_package(data) and _ENCRYPTED_OFFICE in data:
        raise UnreadableDocument(ENCRYPTED)
    match form := anydoc.format_from_bytes(data):
        case None:
            raise UnreadableDocument(_UNKNOWN)
        case "xlsx" | "ods":
            return read_workbook(data, form)
    return read_office(data, form)


def _tidied(text: str) -> str:
    """The text without soft hyphens, which split words for search, or needless blank space."""
    lines = storable(text).replace("\xad", "").split("\n")
    return re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.rstrip, lines))).strip()
