"""Counts and amounts, as they are written for the owner."""


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def dollars(amount: float | None) -> str:
    """The amount as a price. A request often costs under a cent, so small ones keep four places."""
    if amount is None:
        return "unknown"
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"
