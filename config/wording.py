"""Counts and amounts, as they are written for the owner."""

import unicodedata


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def dollars(amount: float | None) -> str:
    """The amount as a price. A request often costs under a cent, so small ones keep four places."""
    if amount is None:
        return "unknown"
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def visible(text: str) -> str:
    """Spell out invisible and direction marks, which could make a command read as another."""
    hidden = {
        ord(mark): ascii(mark)[1:-1]
        for mark in set(text) - {"\n", "\t"}
        if unicodedata.category(mark) in ("Cc", "Cf", "Cs")
    }
    return text.translate(hidden)
