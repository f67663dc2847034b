"""Reads a document's text through langchain-community's loaders, and cuts it into passages."""

import io
import logging
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from ...config.errors import InputError, one_line
from ...config.limits import DOCUMENT_BYTES, DOCUMENT_CHARS, storable
from ...models.tokens import count_tokens
from ...record.details import DocumentDetail
from ...record.storing import Draft
from ..importers.input_files import InputFile, refusal
from ..index.vectors import pieces_of

Format = Literal["pdf", "docx", "html", "text"]

_HTML = re.compile(
    r"\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)*<(!doctype html|html|head|body)\b", re.I | re.S
)

ATTACHED_CHARS = 1_000_000
_PASSAGE_TOKENS = 130


@dataclass(frozen=True)
class Page:
    number: int | None
    """From 1, in a format that has pages."""
    text: str


def format_of(file: InputFile) -> Format:
    if file.head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"%PDF-"):
        return "pdf"
    if file.head.startswith(b"PK\x03\x04"):
        return "docx"
    if file.head.startswith(b"\xd0\xcf\x11\xe0"):
        raise refusal(file.path, "is an encrypted or old Office file. Save it as a plain DOCX")
    if re.search(r"\.crypt\d+$", file.path.name):
        raise refusal(file.path, "is an encrypted WhatsApp backup. Use Export chat in the app")
    if "\0" in (text := file.start):
        raise refusal(file.path, "is not JSON Lines, text, Markdown, HTML, PDF, DOCX or a ZIP")
    is_html = _HTML.match(text) or file.path.suffix.lower() in (".html", ".htm")
    return "html" if is_html else "text"


def read_pages(file: InputFile) -> list[Page]:
    form = format_of(file)
    if file.size > DOCUMENT_BYTES or (form == "docx" and _unpacked_size(file) > DOCUMENT_BYTES):
        raise refusal(file.path, f"is larger than {DOCUMENT_BYTES // 10**6} MB")
    with file.on_disk() as opened:
        return _pages(file.path, form, _loader(opened, form, file.encoding))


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
        hint = ". A scan needs OCR first" if form == "pdf" else ""
        raise refusal(path, f"holds no text{hint}")
    return pages


def _unpacked_size(file: InputFile) -> int:
    try:
        with file.open() as opened, zipfile.ZipFile(opened) as archive:
            archive.getinfo("word/document.xml")
            return sum(
                each.file_size for each in archive.infolist() if each.filename.endswith(".xml")
            )
    except KeyError:
        raise refusal(file.path, "is no Word document. Save it as DOCX or PDF") from None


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


def pages_in(name: str, data: bytes) -> list[Page]:
    """Read a document that arrives as bytes: attached to a message, or fetched."""
    # Like a member of an archive, it has no file of its own.
    file = InputFile(Path(name), len(data), datetime.now(UTC), lambda: io.BytesIO(data), depth=1)
    try:
        return read_pages(file)
    except InputError as error:
        problem = str(error).removeprefix(f"{file.path}: ").removesuffix(" Nothing was imported.")
        raise InputError(f"It {problem}") from None


def drafts_of(name: str, pages: list[Page]) -> list[Draft]:
    if sum(len(page.text) for page in pages) > ATTACHED_CHARS:
        raise InputError(f"It has over {ATTACHED_CHARS:,} characters. Use `everthread import`.")
    return passage_drafts(name, pages)


def passage_drafts(name: str, pages: list[Page]) -> list[Draft]:
    return [
        Draft(
            "document", text, "external", detail=DocumentDetail(file=name, page=page.number or None)
        )
        for page in pages
        for text in filter(None, cut_passages(page.text))
    ]


def cut_passages(text: str) -> Iterator[str]:
    """Cut a text into passages, at paragraphs first, so that an edit leaves most as they were."""
    passage = ""
    for paragraph in text.split("\n\n"):
        for start, stop in pieces_of(paragraph):
            if count_tokens(passage) >= _PASSAGE_TOKENS:
                yield passage.strip()
                passage = ""
            passage += paragraph[start:stop]
        passage += "\n\n"
        if count_tokens(passage) >= _PASSAGE_TOKENS // 2:
            yield passage.strip()
            passage = ""
    if passage.strip():
        yield passage.strip()
