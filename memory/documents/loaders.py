"""Cuts a document's text into passages."""

from collections.abc import Iterator
from datetime import UTC, datetime

from ...config.errors import InputError
from ...models.tokens import count_tokens
from ...record.details import DocumentDetail
from ...record.storing import Draft
from ..index.vectors import pieces_of
from ..reading.content import Page

ATTACHED_CHARS = 1_000_000
_PASSAGE_TOKENS = 130


def drafts_of(name: str, pages: list[Page]) -> list[Draft]:
    if sum(len(page.text) for page in pages) > ATTACHED_CHARS:
        raise InputError(f"It has over {ATTACHED_CHARS:,} characters. Use `everthread import`.")
    return passage_drafts(name, pages)


def passage_drafts(name: str, pages: list[Page], time: datetime | None = None) -> list[Draft]:
    """The passages. Each has its page's own time, or else `time`, or else the present."""
    return [
        Draft(
            "document",
            text,
            "external",
            time=page.time or time or datetime.now(UTC),
            detail=DocumentDetail(file=name, page=page.number or None),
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
