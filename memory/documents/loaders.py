"""Reads a document's text through langchain-community's loaders. The format is told by content."""

import json
import logging
import re
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ...config.errors import InputError, one_line
from ...config.limits import DOCUMENT_BYTES, DOCUMENT_CHARS, storable

Format = Literal["history", "pdf", "docx", "html", "text"]

SUFFIXES = (".jsonl", ".txt", ".md", ".markdown", ".pdf", ".docx", ".html", ".htm")
"""What is taken from a folder."""

_HTML = re.compile(
    r"\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)*<(!doctype html|html|head|body)\b", re.I | re.S
)
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')


@dataclass(frozen=True)
class Page:
    number: int | None
    """From 1, in a format that has pages."""
    text: str


def refusal(path: Path, problem: str) -> InputError:
    return InputError(f"{path}: {problem}. Nothing was imported.")


def format_of(path: Path) -> Format:
    head = _head(path)
    if head.startswith(b"%PDF-"):
        return "pdf"
    if head.startswith(b"PK\x03\x04"):
        return "docx"
    text = head.decode(json.detect_encoding(head), "ignore")
    if _JSON.match(text) or path.suffix.lower() in (".jsonl", ".ndjson"):
        return "history"
    if "\0" in text:
        raise refusal(path, "is not JSON Lines, text, Markdown, HTML, PDF or DOCX")
    return "html" if _HTML.match(text) or path.suffix.lower() in (".html", ".htm") else "text"


def read_pages(path: Path, form: Format) -> list[Page]:
    if _unpacked_size(path, form) > DOCUMENT_BYTES:
        raise refusal(path, f"is larger than {DOCUMENT_BYTES // 10**6} MB")
    pages, length = [], 0
    try:
        for each in _loader(path, form).lazy_load():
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


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(4096)
    except OSError as error:
        raise refusal(path, str(error.strerror)) from None


def _unpacked_size(path: Path, form: Format) -> int:
    if form != "docx":
        return path.stat().st_size
    try:
        with zipfile.ZipFile(path) as archive:
            archive.getinfo("word/document.xml")
            return sum(
                each.file_size for each in archive.infolist() if each.filename.endswith(".xml")
            )
    except KeyError:
        raise refusal(path, "is an archive, but no Word document. Unpack it first") from None
    except zipfile.BadZipFile:
        raise refusal(path, "is cut off or damaged") from None


def _loader(path: Path, form: Format) -> Any:
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # What matters is raised.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It announces its own retirement on import.
        from langchain_community import document_loaders as loaders

        encoding = json.detect_encoding(_head(path))
        if form == "pdf":
            return loaders.PyPDFLoader(path)
        if form == "docx":
            return loaders.Docx2txtLoader(path)
        if form == "html":
            return loaders.BSHTMLLoader(path, encoding, {"features": "html.parser"}, " ")
        return loaders.TextLoader(path, encoding)
