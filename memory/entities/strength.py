"""How strongly entities are tied: by the number of independent sources that name them together."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import Connection, bindparam, func, select

from ...record.database import in_batches
from ...record.schema import items, sources

_COMPARED_CHARS = 300
_made = items.alias()
# A derived item stands on its sources, and any other on itself.
_WITNESSES = (
    select(_made.c.id, items.c.speaker, func.substr(items.c.text, 1, _COMPARED_CHARS))
    .outerjoin(sources, (sources.c.item_id == _made.c.id) & sources.c.derived)
    .join(items, items.c.id == func.coalesce(sources.c.source_id, _made.c.id))
    .where(
        _made.c.id.in_(bindparam("ids", expanding=True)),
        items.c.origin != "agent",
        items.c.role.is_distinct_from("assistant"),
        items.c.text.is_not(None),
    )
)


def ties(
    db: Connection, entities_of: Mapping[int, Sequence[int]], besides: Collection[int]
) -> Counter[int]:
    """For each entity in these items, how many sources put it there.

    The same words from the same speaker count once, and the assistant's not at all.
    """
    witnesses = defaultdict[int, set[tuple[str | None, str]]](set)
    shared = [key for key, ids in entities_of.items() if any(e not in besides for e in ids)]
    for batch in in_batches(shared):
        for item_id, speaker, text in db.execute(_WITNESSES, {"ids": batch}):
            for entity_id in entities_of[item_id]:
                witnesses[entity_id].add((speaker, text.casefold().strip()))
    return Counter({key: len(witnesses[key]) for key in sorted(witnesses) if key not in besides})
