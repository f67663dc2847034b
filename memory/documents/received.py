"""Reads a document that arrives as bytes: attached to a message, or fetched."""

import io
from datetime import UTC, datetime
from pathlib import Path

from ...config.errors import InputError
from ...record.details import DocumentDetail
from ...record.storing import Draft
from ..importers.entries import InputFile
from .library import cut_passages
from .loaders import Page, read_pages

ATTACHED_CHARS = 1_000_000


def pages_in(name: str, data: bytes) -> list[Page]:
    # Like a member of an archive, it has no file of its own.
    entry = InputFile(Path(name), len(data), datetime.now(UTC), lambda: io.BytesIO(data), depth=1)
    try:
        return read_pages(entry)
    except InputError as error:
        problem = str(error).removeprefix(f"{entry.path}: ").removesuffix(" Nothing was imported.")
        raise InputError(f"It {problem}") from None


def drafts_of(name: str, pages: list[Page]) -> list[Draft]:
    if sum(len(page.text) for page in pages) > ATTACHED_CHARS:
        raise InputError(f"It has over {ATTACHED_CHARS:,} characters. Use `everthread import`.")
    return [
        Draft(
            "document", text, "external", detail=DocumentDetail(file=name, page=page.number or None)
        )
        for page in pages
        for text in filter(None, cut_passages(page.text))
    ]
