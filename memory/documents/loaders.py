"""Reads a document's text through langchain-community's loaders. The format is told by content."""

import logging
import re
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ...config.errors import InputError, one_line
from ...config.limits import DOCUMENT_BYTES, DOCUMENT_CHARS, storable
from ..importers.entries import InputFile, refusal

Format = Literal["pdf", "docx", "html", "text"]

_HTML = re.compile(
    r"\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)*<(!doctype html|html|head|body)\b", re.I | re.S
)


@dataclass(frozen=True)
class Page:
    number: int | None
    """From 1, in a format that has pages."""
    text: str


def format_of(entry: InputFile) -> Format:
    if entry.head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"%PDF-"):
        return "pdf"
    if entry.head.startswith(b"PK\x03\x04"):
        return "docx"
    if entry.head.startswith(b"\xd0\xcf\x11\xe0"):
        raise refusal(entry.path, "is an encrypted or old Office file. Save it as a plain DOCX")
    if re.search(r"\.crypt\d+$", entry.path.name):
        raise refusal(entry.path, "is an encrypted WhatsApp backup. Use Export chat in the app")
    if "\0" in (text := entry.start):
        raise refusal(entry.path, "is not JSON Lines, text, Markdown, HTML, PDF, DOCX or a ZIP")
    is_html = _HTML.match(text) or entry.path.suffix.lower() in (".html", ".htm")
    return "html" if is_html else "text"


def read_pages(entry: InputFile) -> list[Page]:
    form = format_of(entry)
    if entry.size > DOCUMENT_BYTES or (form == "docx" and _unpacked_size(entry) > DOCUMENT_BYTES):
        raise refusal(entry.path, f"is larger than {DOCUMENT_BYTES // 10**6} MB")
    with entry.on_disk() as file:
        return _pages(entry.path, form, _loader(file, form, entry.encoding))


def _pages(path: Path, form: Format, loader: Any) -> list[Page]:
    pages, length = [], 0
    try:
        for each in loader.lazy_load():
            if (length := length + len(each.page_content)) > DOCUMENT_CHARS:
                raise refusal(path, f"holds more than {DOCUMENT_CHARS:,} characters")
            number = each.metadata["page"] + 1 if form == "pdf" else None
            text = re.sub(r"\n{3,}", "\n\n", re.sub(r"[^\S\n]+(?=\n|$)", "", each.page_content))
            pages.append(Page(number, storable(text).strip()))
    except InputError:
        raise
    except Exception as error:
        if isinstance(error.__cause__ or error, UnicodeError):
            raise refusal(path, "is not UTF-8 text. Save it as UTF-8") from error
        raise refusal(path, f"is damaged or encrypted ({one_line(error, 100)})") from error
    if not any(page.text for page in pages):
        raise refusal(path, "holds no text" + ". A scan needs OCR first" * (form == "pdf"))
    return pages


def _unpacked_size(entry: InputFile) -> int:
    try:
        with entry.open() as file, zipfile.ZipFile(file) as archive:
            archive.getinfo("word/document.xml")
            return sum(
                each.file_size for each in archive.infolist() if each.filename.endswith(".xml")
            )
    except KeyError:
        raise refusal(entry.path, "is no Word document. Save it as DOCX or PDF") from None


def _loader(path: Path, form: Format, encoding: str) -> Any:
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # What matters is raised.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It announces its own retirement on import.
        from langchain_community import document_loaders as loaders

        if form == "pdf":
            return loaders.PyPDFLoader(path)
        if form == "docx":
            return loaders.Docx2txtLoader(path)
        if form == "html":
            return loaders.BSHTMLLoader(path, encoding, {"features": "html.parser"}, " ")
        return loaders.TextLoader(path, encoding)
