"""What is read from a document, and why one could not be read."""

from collections import Counter
from dataclasses import dataclass, field

from ...config.errors import InputError
from ...config.limits import DOCUMENT_CHARS

PICTURES = "pictures"
EMBEDDED_FILES = "embedded files"


class UnreadableDocument(InputError):
    """A document that gives no text. It is raised with its cause, such as "is encrypted"."""

    @property
    def cause(self) -> str:
        return self.args[0]

    @property
    def problem(self) -> str:
        return f"It {self.cause}."


@dataclass(frozen=True)
class Page:
    """A page's text, or all the text of a format that has no pages."""

    number: int | None
    """From 1, in a format that has pages."""
    text: str


@dataclass(frozen=True)
class DataTable:
    """A sheet of a workbook, or a CSV file."""

    name: str
    """The sheet's name. A CSV file has none."""
    rows: list[list[str]]
    """The header first, and all of one length. A workbook's dates are in ISO 8601."""


@dataclass
class DocumentContent:
    """All that was read from one document, and a count of what was not."""

    format: str
    pages: list[Page] = field(default_factory=list)
    tables: list[DataTable] = field(default_factory=list)
    """Their text is in `pages` too."""
    left_out: Counter[str] = field(default_factory=Counter)
    """By what it is, such as "pictures"."""

    @property
    def text(self) -> str:
        return "\n\n".join(page.text for page in self.pages if page.text)

    @property
    def omissions(self) -> str:
        """What was left out, in words: "pictures (2), embedded files (1)"."""
        return ", ".join(f"{what} ({count:,})" for what, count in self.left_out.items() if count)


def check_length(characters: int) -> None:
    if characters > DOCUMENT_CHARS:
        raise UnreadableDocument(f"holds more than {DOCUMENT_CHARS:,} characters")
