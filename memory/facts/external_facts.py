"""Facts that another assistant states."""

from datetime import UTC, datetime

from ...record.items import load_item, parse_id
from ...record.storing import Draft, store
from ..memory import Memory
from ..search.hits import Hit
from .facts import checked_fact
from .policy import Proposal


def remember_from(memory: Memory, client: str, text: str, replaces: str | None = None) -> Hit:
    """It is marked as outside text, names its writer, and cannot end a fact of the owner's."""
    text, old = checked_fact(text), [parse_id(replaces)] if replaces else []
    with memory.record.write() as db:
        (said,) = store(db, [Draft("enclosure", text, "external", speaker=client)])
        source = load_item(db, said)
    proposal = Proposal(text, "external", datetime.now(UTC), source, replaces=old)
    return memory.publish(memory.facts.add(proposal))
