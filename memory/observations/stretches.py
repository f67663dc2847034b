"""Picks the next messages for the observer, and those that it passes over."""

from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from ...record.branches import Branch
from ...record.items import Item
from ...record.schema import items
from ..batches.skipping import WITHHELD
from ..budgets import Budgets
from ..window import cost_of

IMPORTED_TOKENS = 60_000
"""Of an imported thread only the end is observed, or today's talk would wait behind years."""

_PAGE_MESSAGES = 2_000
_IS_IMPORTED = items.c.fingerprint.is_not(None)


@dataclass(frozen=True)
class Stretch:
    after: int
    """The position that it follows."""
    messages: list[Item]
    """Those to observe. None of a stretch that is passed over."""
    last: Item


def next_stretch(
    db: Connection, branch: Branch, after: int, tokens: int, budgets: Budgets
) -> Stretch | None:
    """About `tokens` of the messages past `after`. None if there are not that many yet."""
    if (skipped := _passed_over_through(db, branch, after)) > after:
        return Stretch(after, [], branch.messages(db, skipped - 1, skipped)[0])
    messages: list[Item] = []
    size = 0
    for start in range(after, branch.length, _PAGE_MESSAGES):
        for message in branch.messages(db, start, start + _PAGE_MESSAGES):
            messages.append(message)
            size += cost_of(message, budgets)
            # A question stays with its answer, unless that would make the stretch too long.
            if size >= tokens and (message.role != "user" or size >= tokens * 2):
                return Stretch(after, messages, message)
    return None


def _passed_over_through(db: Connection, branch: Branch, after: int) -> int:
    ahead = branch.condition(after)
    imported = select(items.c.position, items.c.tokens).where(ahead, _IS_IMPORTED)
    room, too_old = IMPORTED_TOKENS, 0
    with db.execute(imported.order_by(items.c.position.desc())) as newest_first:
        for position, tokens in newest_first:
            if (room := room - tokens) < 0:
                too_old = position
                break
    wanted = (ahead, ~WITHHELD, ~_IS_IMPORTED | (items.c.position > too_old))
    first = db.scalar(select(func.min(items.c.position)).where(*wanted))
    return first - 1 if first else branch.length
