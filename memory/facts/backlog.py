"""The texts that wait to be mined for facts, and what that will cost.

Fresh talk is mined thread by thread, in order; each thread has a lane, and documents share one.
All else is the backlog: imports, very long texts, and talk that has waited for days. One job mines
that, newest first, so it never stands in front of what was said today.
"""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, func, select

from ...config.settings import Settings
from ...config.wording import dollars
from ...models.chat import Usage
from ...models.tiers import endpoints_of, is_configured
from ...models.tokens import head_within
from ...record.database import change_in, get_property, set_property
from ...record.schema import items, usage
from ...record.spending.budget import Budget
from ..batches.skipping import TextRange
from ..batches.tables import unmined

IDLE_JOB = "idle"
EXTRACT_JOB = "extract"
BACKLOG_JOB = "backlog"
NIGHT_JOB = "consolidate"
DOCUMENTS_LANE = 0
REPLY_TOKENS = 150
"""A reply is read only as context for what follows it, so only its end is."""
PIECE_TOKENS = 3_000
"""A longer text is mined a piece at a time."""
MOST_TEXTS = 200
"""In one batch."""
UNASKED = (~unmined.c.permitted, unmined.c.declined.is_(None))
"""True of the texts that the owner has said neither yes nor no to."""

_FRESH_SECONDS = 2 * 86_400
_LONGEST_TALK_TOKENS = 12_000
_PROMPT_TOKENS = 700
_FRESH = (
    select(unmined)
    # Adding to the lane keeps the planner off its index, which also holds a whole import.
    .where(unmined.c.permitted == True, unmined.c.lane + 0 == bindparam("lane"))  # noqa: E712
    .where(unmined.c.queued >= bindparam("since"))
    .order_by(unmined.c.item_id + 0)
    .limit(MOST_TEXTS)
)

_PREDICTED = "backlog_reckoned"
"""The property that sums up what was predicted for all of the backlog that has been mined."""

_INSTRUCTION_TOKENS = 1_600
"""The instructions to extract and to compare."""
_LINE_TOKENS = 10
"""A text's number, time and speaker."""
_ENOUGH_TO_MEASURE = 30_000


@dataclass(frozen=True)
class Portion:
    """What one run of the extraction graph reads."""

    ids: list[int]
    spans: Mapping[int, TextRange] = field(default_factory=dict)


def add(db: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    """Queue newly stored items. What was imported waits for the owner's consent."""
    sizes = {
        row["id"]: min(row["tokens"], REPLY_TOKENS) if row["role"] == "assistant" else row["tokens"]
        for row in rows
        if row["kind"] in ("message", "document")
    }
    is_short = sum(sizes.values()) <= _LONGEST_TALK_TOKENS
    waiting = [
        {
            "item_id": row["id"],
            "lane": row["thread_id"] or DOCUMENTS_LANE,
            "tokens": sizes[row["id"]],
            "permitted": row["fingerprint"] is None,
            "queued": time.time() if row["fingerprint"] is None and is_short else 0,
        }
        for row in rows
        if row["id"] in sizes
    ]
    if waiting:
        db.execute(unmined.insert(), waiting)


def add_again(db: Connection, item_id: int, span: TextRange) -> None:
    """Put a text that was set aside, or a piece of one, into the backlog."""
    own = unmined.c.item_id == item_id
    start, stop = span.start, span.stop
    if waiting := db.execute(unmined.delete().where(own).returning(unmined)).first():
        start = min(start, waiting.start or 0)
        stop = max(stop, waiting.stop) if stop and waiting.stop else None
    item = db.execute(select(items).where(items.c.id == item_id)).one()
    size = item.tokens * ((stop or len(item.text)) - start) // len(item.text)
    row = {"item_id": item_id, "lane": item.thread_id or DOCUMENTS_LANE, "tokens": size}
    place = {"start": start, "stop": stop} if start or stop else {}
    db.execute(unmined.insert(), {**row, **place, "permitted": True, "queued": 0})


def remove(db: Connection, item_ids: Collection[int]) -> None:
    change_in(db, unmined.delete(), unmined.c.item_id, item_ids)


def advance(db: Connection, portion: Portion) -> None:
    """Count the portion as mined. Doing so twice changes nothing."""
    remove(db, [key for key in portion.ids if key not in portion.spans])
    for item_id, span in portion.spans.items():
        own = (unmined.c.item_id == item_id, func.coalesce(unmined.c.start, 0) == span.start)
        end = func.coalesce(unmined.c.stop, func.length(items.c.text))
        if row := db.execute(select(unmined.c.tokens, end).join(items).where(*own)).first():
            tokens, stop = row[0], row[1]
            if span.stop is None or span.stop >= stop:
                remove(db, [item_id])
            else:
                left = tokens * (stop - span.stop) // (stop - span.start)
                db.execute(unmined.update().where(*own).values(start=span.stop, tokens=left))


def next_talk(db: Connection, lane: int, tokens: int, idle_seconds: float) -> Portion | None:
    """About `tokens` of the lane's oldest fresh talk; less only once the lane has gone idle."""
    rows = db.execute(_FRESH, {"lane": lane, "since": _fresh_since()}).all()
    is_enough = sum(row.tokens for row in rows) >= tokens or len(rows) == MOST_TEXTS
    is_idle = all(row.queued <= time.time() - idle_seconds for row in rows)
    if rows and (is_enough or is_idle or rows[0].start):
        return _portion(db, rows, tokens)
    return None


def next_backlog(db: Connection, tokens: int) -> Portion | None:
    """About `tokens` of the backlog: its newest text, and those before it in the same lane."""
    newest = select(unmined.c.lane, unmined.c.item_id).join(items).where(*in_backlog())
    last = db.execute(newest.order_by(items.c.time.desc(), items.c.id.desc()).limit(1)).first()
    if last is None:
        return None
    before = select(unmined).where(
        *in_backlog(), unmined.c.lane == last.lane, unmined.c.item_id <= last.item_id
    )
    rows = db.execute(before.order_by(unmined.c.item_id.desc()).limit(MOST_TEXTS)).all()
    return _portion(db, rows, tokens)


def in_backlog() -> tuple[ColumnElement[bool], ...]:
    return unmined.c.permitted == True, unmined.c.queued < _fresh_since()  # noqa: E712


def in_talk() -> tuple[ColumnElement[bool], ...]:
    return unmined.c.permitted == True, unmined.c.queued >= _fresh_since()  # noqa: E712


def has_backlog(db: Connection) -> bool:
    return db.scalar(select(unmined.c.item_id).where(*in_backlog()).limit(1)) is not None


def permit_all(db: Connection, *, declined_too: bool) -> None:
    waiting = (~unmined.c.permitted,) if declined_too else UNASKED
    db.execute(unmined.update().where(*waiting).values(permitted=True, declined=None))


def permit(db: Connection, after_id: int, most_tokens: float) -> bool:
    """Permit the items newer than `after_id` if they are few enough. True if any were."""
    new = (unmined.c.item_id > after_id, *UNASKED)
    size = select(func.count(unmined.c.lane.distinct()), func.sum(unmined.c.tokens)).where(*new)
    lanes, tokens = db.execute(size).one()
    if not lanes or tokens + lanes * _PROMPT_TOKENS > most_tokens:
        return False
    db.execute(unmined.update().where(*new).values(permitted=True))
    return True


def decline(db: Connection, after_id: int) -> None:
    """Keep the imported items newer than `after_id` from all background work."""
    new = (unmined.c.item_id > after_id, ~unmined.c.permitted)
    db.execute(unmined.update().where(*new).values(declined=True))


def make_due(db: Connection, idle_seconds: float) -> list[int]:
    """Have all fresh talk count as idle. Returns its lanes."""
    idle = time.time() - idle_seconds
    db.execute(unmined.update().where(unmined.c.queued > idle).values(queued=idle))
    return list(db.scalars(select(unmined.c.lane).where(*in_talk()).distinct()))


def first_piece(text: str, tokens: int) -> str:
    """The start of the text that fits. Evidence must be in one piece, so it ends a sentence."""
    piece = head_within(text, tokens)
    if piece != text:
        for mark in ("\n", ". ", "。", " "):
            if (end := piece.rfind(mark, len(piece) // 2)) > 0:
                return piece[: end + len(mark)]
    return piece


def _fresh_since() -> float:
    return time.time() - _FRESH_SECONDS


def _is_long(row: Row) -> bool:
    return row.tokens > PIECE_TOKENS or row.start is not None


def _portion(db: Connection, rows: Sequence[Row], tokens: int) -> Portion:
    """The first of the rows that come to `tokens`, or the next piece of a long first one."""
    if _is_long(rows[0]):
        return Portion([rows[0].item_id], {rows[0].item_id: _next_piece(db, rows[0])})
    ids: list[int] = []
    for row in rows:
        if tokens <= 0 or _is_long(row):
            break
        ids.append(row.item_id)
        tokens -= row.tokens
    return Portion(sorted(ids))


def _next_piece(db: Connection, row: Row) -> TextRange:
    start = row.start or 0
    ahead = select(func.substr(items.c.text, start + 1, PIECE_TOKENS * 4 + 1))
    text = db.scalar(ahead.where(items.c.id == row.item_id)) or ""
    piece = first_piece(text, PIECE_TOKENS)
    return TextRange(start, start + len(piece) if piece else None)


@dataclass(frozen=True)
class Estimate:
    texts: int
    calls: int
    tokens: int
    dollars: float | None
    """None if the model's prices are not known."""
    days: int
    """At the pace that the daily budget allows. 0 if it allows none."""
    declined: int
    """How many of the texts the owner has once said no to."""

    def __str__(self) -> str:
        price = f" ({dollars(self.dollars)})" if self.dollars else ""
        tokens = round(self.tokens, -3) or self.tokens
        cost = f"about {self.calls:,} model calls and {tokens:,} tokens{price}"
        if not self.days:
            return f"{cost}, for which the daily budget has no room"
        return f"{cost}, over {self.days:,} days of the daily budget" if self.days > 1 else cost


def estimate(
    db: Connection, settings: Settings, budget: Budget, *which: ColumnElement[bool]
) -> Estimate:
    sums = select(func.count(), func.sum(unmined.c.tokens), func.count(unmined.c.declined))
    lanes = db.execute(sums.where(*which).group_by(unmined.c.lane)).all()
    texts, tokens, declined = (sum(lane[at] for lane in lanes) for at in range(3))
    if not texts:
        return Estimate(0, 0, 0, None, 0, 0)
    batch_tokens = settings.memory.extract_every_tokens
    batches = sum(max(-(-size // batch_tokens), -(-n // MOST_TEXTS)) for n, size, _ in lanes)
    predicted = _predict(batches, texts, tokens)
    total, price = _as_measured(db, predicted) or (predicted, _list_price(settings, predicted))
    days = budget.days_for(BACKLOG_JOB, total, price)
    return Estimate(texts, 3 * batches, total, price, days, declined)


def tokens_waiting(db: Connection, portion: Portion) -> int:
    """How many of the portion's tokens still wait."""
    waiting = select(func.sum(unmined.c.tokens)).where(unmined.c.item_id.in_(portion.ids))
    return db.scalar(waiting) or 0


def note_mined(db: Connection, texts: int, tokens: int) -> None:
    """Count one batch of the backlog, so that later estimates can be held against its cost."""
    set_property(db, _PREDICTED, str(_predicted_so_far(db) + _predict(1, texts, tokens)))


def _predict(batches: int, texts: int, tokens: int) -> int:
    """Tokens needed: each text is read once, and its facts take about its size again."""
    return batches * _INSTRUCTION_TOKENS + texts * _LINE_TOKENS + 2 * tokens


def _predicted_so_far(db: Connection) -> int:
    return int(get_property(db, _PREDICTED) or 0)


def _as_measured(db: Connection, predicted: int) -> tuple[int, float | None] | None:
    """The tokens and price, scaled by what the backlog has cost so far. None if too little."""
    sums = select(func.sum(usage.c.input_tokens + usage.c.output_tokens), func.sum(usage.c.cost))
    tokens, cost = db.execute(sums.where(usage.c.purpose == BACKLOG_JOB)).one()
    if not tokens or (so_far := _predicted_so_far(db)) < _ENOUGH_TO_MEASURE:
        return None
    return int(tokens) * predicted // so_far, cost and cost * predicted / so_far


def _list_price(settings: Settings, tokens: int) -> float | None:
    from ...models.providers import cost_of

    chosen = settings.fast_model if is_configured(settings.fast_model) else settings.model
    if not is_configured(chosen):
        return None
    endpoint = endpoints_of(chosen, settings)[0]
    # One request is priced, since some prices rise with a request's length.
    price = cost_of(Usage(endpoint.name or "", 3_200, 800), endpoint)
    return price and price * tokens / 4_000
