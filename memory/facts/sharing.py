"""The facts that the owner has marked fit to share. The web reader knows these and no others."""

from sqlalchemy import Connection, select

from ...config.errors import InputError
from ...record.items import SELECT_ITEMS, Item
from ...record.schema import facts, items
from .facts import holds_now

MOST_SHARED = 20


def shared_facts(db: Connection) -> list[Item]:
    """Those that still hold, oldest first. A fact's successor is not marked by itself."""
    query = SELECT_ITEMS.join(facts, facts.c.item_id == items.c.id).where(
        facts.c.shareable, holds_now(), items.c.text.is_not(None), ~items.c.replaced
    )
    return [Item(*row) for row in db.execute(query.order_by(items.c.id))]


def set_shared(db: Connection, fact_id: int, shared: bool) -> None:
    this = facts.c.item_id == fact_id
    holds = db.execute(select(holds_now()).where(this)).scalar()
    if holds is None:
        raise InputError(f"{fact_id} is not the id of a fact. See `everthread facts`.")
    if shared and not holds:
        raise InputError(f"Fact {fact_id} has ended, so it cannot be shared.")
    if shared and sum(fact.id != fact_id for fact in shared_facts(db)) >= MOST_SHARED:
        raise InputError(f"At most {MOST_SHARED} facts can be shared. Stop sharing one first.")
    db.execute(facts.update().where(this).values(shareable=shared))
