"""What it will cost to mine texts for facts: reckoned at first, and measured once some are."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, func, select

from ..record.database import get_property, set_property
from ..record.schema import unmined, usage
from .backlog import BACKLOG_JOB, MOST_TEXTS, Portion

RECKONED = "backlog_reckoned"
"""The property that sums up what was reckoned for all of the backlog that has been mined."""

_PROMPT_TOKENS = 800
"""The instructions to extract and to compare."""
_LINE_TOKENS = 10
"""A text's number, time and speaker."""
_ENOUGH_TO_MEASURE = 30_000


@dataclass(frozen=True)
class Estimate:
    texts: int
    calls: int
    tokens: int
    days: int = 0
    """At the pace that the daily budget allows. 0 if it allows none."""
    dollars: float | None = None
    declined: int = 0
    """How many of the texts the owner has once said no to."""


def estimate(db: Connection, batch_tokens: int, *which: ColumnElement[bool]) -> Estimate:
    sums = select(func.count(), func.sum(unmined.c.tokens), func.count(unmined.c.declined))
    lanes = db.execute(sums.where(*which).group_by(unmined.c.lane)).all()
    texts, tokens, declined = (sum(lane[at] for lane in lanes) for at in range(3))
    batches = sum(max(-(-size // batch_tokens), -(-n // MOST_TEXTS)) for n, size, _ in lanes)
    total = round(_reckon(batches, texts, tokens) * _correction(db))
    return Estimate(texts, 2 * batches, total, declined=declined)


def size_of(db: Connection, portion: Portion) -> int:
    """How many of the portion's tokens still wait."""
    waiting = select(func.sum(unmined.c.tokens)).where(unmined.c.item_id.in_(portion.ids))
    return db.scalar(waiting) or 0


def note_mined(db: Connection, texts: int, tokens: int) -> None:
    """Count one batch of the backlog, so that later estimates can be held against its cost."""
    set_property(db, RECKONED, str(_reckoned(db) + _reckon(1, texts, tokens)))


def _reckon(batches: int, texts: int, tokens: int) -> int:
    """Each text is read once. Its facts, and comparing them, take about its size again."""
    return batches * _PROMPT_TOKENS + texts * _LINE_TOKENS + 2 * tokens


def _reckoned(db: Connection) -> int:
    return int(get_property(db, RECKONED) or 0)


def _correction(db: Connection) -> float:
    """How much a model finds, and how long it thinks, is known only once it has read some."""
    if (reckoned := _reckoned(db)) < _ENOUGH_TO_MEASURE:
        return 1
    spent = select(func.sum(usage.c.input_tokens + usage.c.output_tokens))
    return int(db.scalar(spent.where(usage.c.purpose == BACKLOG_JOB)) or reckoned) / reckoned
