"""What it will cost to mine texts for facts: predicted at first, and measured once some are."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, func, select

from ...config.settings import Settings
from ...config.wording import dollars
from ...models.chat import Usage
from ...models.tiers import endpoints_of, is_configured
from ...record.database import get_property, set_property
from ...record.schema import usage
from ...record.spending.budget import Budget
from ..batches.tables import unmined
from .backlog import BACKLOG_JOB, MOST_TEXTS, Portion

_PREDICTED = "backlog_reckoned"
"""The property that sums up what was predicted for all of the backlog that has been mined."""

_PROMPT_TOKENS = 800
"""The instructions to extract and to compare."""
_LINE_TOKENS = 10
"""A text's number, time and speaker."""
_ENOUGH_TO_MEASURE = 30_000


@dataclass(frozen=True)
class Estimate:
    """The cost of mining some texts for facts."""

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
    return Estimate(texts, 2 * batches, total, price, days, declined)


def size_of(db: Connection, portion: Portion) -> int:
    """How many of the portion's tokens still wait."""
    waiting = select(func.sum(unmined.c.tokens)).where(unmined.c.item_id.in_(portion.ids))
    return db.scalar(waiting) or 0


def note_mined(db: Connection, texts: int, tokens: int) -> None:
    """Count one batch of the backlog, so that later estimates can be held against its cost."""
    set_property(db, _PREDICTED, str(_predicted_so_far(db) + _predict(1, texts, tokens)))


def _predict(batches: int, texts: int, tokens: int) -> int:
    """Tokens needed: each text is read once, and its facts take about its size again."""
    return batches * _PROMPT_TOKENS + texts * _LINE_TOKENS + 2 * tokens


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
    from ...models.prices import cost_of

    chosen = settings.fast_model if is_configured(settings.fast_model) else settings.model
    if not is_configured(chosen):
        return None
    endpoint = endpoints_of(chosen, settings)[0]
    # One request is priced, since some prices rise with a request's length.
    price = cost_of(Usage(endpoint.name or "", 3_200, 800), endpoint)
    return price and price * tokens / 4_000
