"""Counts and amounts, as they are written for the owner."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def dollars(amount: float | None) -> str:
    """A single request often costs less than a cent, so small amounts keep four places."""
    if amount is None:
        return "unknown"
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"
