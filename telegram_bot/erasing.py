"""The card that shows an erasure, a page at a time, with a button to untick each row."""

from dataclasses import dataclass, replace

from ..agent.messaging.addresses import ChatAddress
from ..agent.messaging.outbox import OutboxEntry, card
from ..memory.erasure.listing import Listing
from .formatting import shortened

_ROWS = 8
_ROW_CHARS = 280
_CARD_CHARS = 4_000


@dataclass(frozen=True)
class Review:
    listing: Listing
    heading: str
    answers: dict[str, str]
    """The buttons that end it: each choice, and its label."""
    start: int = 0
    """The first row of the page."""

    def after(self, choice: str) -> "Review | None":
        """The review once a row's or a page's button is pressed. None for any other."""
        match choice.partition("_"):
            case "row", _, number if number.isdigit() and int(number) < len(self.listing.rows):
                row = self.listing.rows[int(number)]
                return replace(self, listing=self.listing.toggled(row.key))
            case "page", _, number if number.isdigit():
                return replace(self, start=int(number))
        return None

    def card(self, key: str, place: ChatAddress) -> OutboxEntry:
        listing, stop = self.listing, self.start + _ROWS
        buttons = dict(self.answers)
        for number, row in enumerate(listing.rows[self.start : stop], self.start):
            buttons[f"row_{number}"] = f"{'☐' if row.key in listing.kept else '☑'} {row.key}"
        if self.start:
            buttons[f"page_{max(self.start - _ROWS, 0)}"] = "Back"
        if stop < len(listing.rows):
            buttons[f"page_{stop}"] = "More"
        text = f"{self.heading}\n{listing.text(self.start, stop, _ROW_CHARS)}".strip()
        return card(key, place, shortened(text, _CARD_CHARS), **buttons)
