"""What is read from a document, and why one could not be read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from ...config.errors import InputError
from ...config.limits import DOCUMENT_CHARS

ENCRYPTED = "is encrypted. Save a copy without its password"
PICTURES = "pictures"
EMBEDDED_FILES = "embedded files"
ODD_ENTRIES = "entries that could not be read"

_FAULTS_NAMED = 10


class UnreadableDocument(InputError):
    """A document that gives no text. It is raised with its cause, such as "is encrypted"."""

    @property
    def cause(self) -> str:
        return self.args[0]

    @property
    def problem(self) -> str:
        return f"It {self.cause}."


@dataclass(frozen=True)
class CardSubject:
    """The person or company that a contact card is about."""

    name: str
    type: str
    nicknames: Sequence[str] = ()


@dataclass(frozen=True)
class Page:
    """A page's text, an entry of a calendar or an address book, or all the text of a file."""

    number: int | None
    """From 1, in a format that has pages."""
    text: str
    place: str = ""
    """Where an entry is in the original, as the fragment part of a URL."""
    time: datetime | None = None
    foreign: bool = True
    """Whether the words may be someone else's, even in a file that the owner sends as theirs."""
    subject: CardSubject | None = None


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
    faults: list[str] = field(default_factory=list)
    """Each entry that could not be read, with the cause."""
    notes: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n\n".join(page.text for page in self.pages if page.text)

    @property
    def omissions(self) -> str:
        """What was left out, in words: "pictures (2), embedded files (1)"."""
        counts = (f"{what} ({count:,})" for what, count in self.left_out.items() if count)
        return ", ".join([*counts, *self.faults[:_FAULTS_NAMED]])


def labelled(said: Sequence[tuple[str, object]]) -> str:
    """A line for each value that is not empty."""
    return "\n".join(f"{label}: {value}" for label, value in said if value)


def check_length(characters: int) -> None:
    if characters > DOCUMENT_CHARS:
        raise UnreadableDocument(f"holds more than {DOCUMENT_CHARS:,} characters")
