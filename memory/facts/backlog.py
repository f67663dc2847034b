"""The texts that wait to be mined for facts. Each thread has a lane; documents share one."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, func, select

from ..record.database import in_batches
from ..record.schema import unmined

EXTRACT_JOB = "extract"
DOCUMENTS_LANE = 0
REPLY_TOKENS = 150
"""A reply is read only as context for what follows it, so only its end is."""

_MOST_ITEMS = 200
_PROMPT_TOKENS = 700
_OLDEST = (
    select(unmined.c.item_id, unmined.c.tokens, unmined.c.queued)
    .where(unmined.c.lane == bindparam("lane"), unmined.c.permitted)
    .order_by(unmined.c.item_id)
    .limit(_MOST_ITEMS)
)


@dataclass(frozen=True)
class Estimate:
    """About what extraction from the texts that wait for consent would cost."""

    texts: int
    calls: int
    tokens: int


def add(db: Connection, rows: Sequence[dict]) -> None:
    """Queue newly stored items. What was imported waits for the owner's consent."""
    waiting = [
        {
            "item_id": row["id"],
            "lane": row["thread_id"] or DOCUMENTS_LANE,
            "tokens": min(row["tokens"], REPLY_TOKENS)
            if row["role"] == "assistant"
            else row["tokens"],
            "permitted": row["fingerprint"] is None,
            "queued": time.time() if row["fingerprint"] is None else 0,
        }
        for row in rows
        if row["kind"] in ("message", "document")
    ]
    if waiting:
        db.execute(unmined.insert(), waiting)


def remove(db: Connection, item_ids: Collection[int]) -> None:
    for batch in in_batches(list(item_ids)):
        db.execute(unmined.delete().where(unmined.c.item_id.in_(batch)))


def next_batch(db: Connection, lane: int, tokens: int, idle_seconds: float) -> list[int]:
    """Ids of about `tokens` of the lane's oldest texts; fewer only once the lane has gone idle."""
    rows = db.execute(_OLDEST, {"lane": lane}).all()
    total = 0
    for count, row in enumerate(rows, 1):
        total += row.tokens
        if total >= tokens or count == _MOST_ITEMS:
            return [each.item_id for each in rows[:count]]
    is_idle = all(row.queued <= time.time() - idle_seconds for row in rows)
    return [row.item_id for row in rows] if is_idle else []


def estimate(db: Connection, batch_tokens: int) -> Estimate:
    per_lane = select(func.count(), func.sum(unmined.c.tokens)).where(~unmined.c.permitted)
    lanes = db.execute(per_lane.group_by(unmined.c.lane)).all()
    texts, tokens = sum(count for count, _ in lanes), sum(size for _, size in lanes)
    batches = sum(max(-(-size // batch_tokens), -(-count // _MOST_ITEMS)) for count, size in lanes)
    # Each batch is read once and compared once with what is known. Each text gets a date and a
    # speaker, and the answers and the comparison come to about the size of the texts again.
    return Estimate(texts, 2 * batches, 2 * batches * _PROMPT_TOKENS + 2 * tokens + 10 * texts)


def permit_all(db: Connection) -> list[int]:
    """Returns the lanes that now have work."""
    db.execute(unmined.update().where(~unmined.c.permitted).values(permitted=True))
    db.execute(unmined.update().values(queued=0))
    return list(db.scalars(select(unmined.c.lane).distinct()))


def permit(db: Connection, after_id: int, most_tokens: int) -> list[int]:
    """Permit the items newer than `after_id` if they are few enough. Returns their lanes."""
    new = (unmined.c.item_id > after_id, ~unmined.c.permitted)
    lanes = list(db.scalars(select(unmined.c.lane).where(*new).distinct()))
    tokens = db.scalar(select(func.sum(unmined.c.tokens)).where(*new)) or 0
    if tokens + len(lanes) * _PROMPT_TOKENS > most_tokens:
        return []
    db.execute(unmined.update().where(*new).values(permitted=True))
    return lanes
