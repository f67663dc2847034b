"""The last step of recall: no outdated or disputed statement is given alone."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import tzinfo
from itertools import accumulate, islice

from sqlalchemy import Connection

from ...models.tokens import count_tokens
from ...record.database import Record
from ...record.items import PRIVATE, load_items
from ..quoting import Excerpt, quote_all
from ..updates import FactUpdate, updates_of
from .discretion import Discretion
from .hits import Hit, as_hits
from .query import Query
from .scope import Scope


def with_updates(
    record: Record,
    discretion: Discretion,
    query: Query,
    hits: list[Hit],
    zone: tzinfo,
    budget: int | None = None,
) -> list[Hit]:
    """The hits, each with the facts that replaced it or conflict with it.

    With a budget and no limit, the last hits make room for those facts.
    """
    if query.scope.as_of is not None:  # What came later is not asked about.
        return hits
    with record.read() as db:
        updates = _updates_within(db, [e for hit in hits for e in hit.excerpts], query.scope)
        others = as_hits(db, list({u.other.id for its in updates for u in its if u.other}), zone)
    if not others:
        return hits
    if query.limit is None:  # A secret stays out, though it replaced something.
        whole = [replace(each, excerpts=[[int(each.id), 0, len(each.text)]]) for each in others]
        open_ids = {int(each.id) for each in discretion.filter(query, whole) if each in whole}
        updates = [[u for u in its if u.other and u.other.id in open_ids] for its in updates]
    result, shown, waiting = list[Hit](), set[int](), iter(updates)
    for hit in hits:
        its = list(islice(waiting, len(hit.excerpts)))
        in_words = _in_words([update for each in its for update in each])
        together = _add_companions(hit.excerpts, its, shown)
        result.append(replace(hit, excerpts=together, details=hit.details | in_words))
        if hit.kind == "fact":
            shown.add(int(hit.id))
    if budget is None or query.limit is not None:
        return result
    with record.read() as db:
        costs = [sum(map(count_tokens, quote_all(db, hit.excerpts, zone))) for hit in result]
    return [hit for hit, spent in zip(result, accumulate(costs), strict=True) if spent <= budget]


def with_companions(db: Connection, excerpts: Sequence[Excerpt], scope: Scope) -> list[Excerpt]:
    """The excerpts, each after the facts that replaced it or conflict with it."""
    return _add_companions(excerpts, _updates_within(db, excerpts, scope), set())


def _updates_within(
    db: Connection, excerpts: Sequence[Excerpt], scope: Scope
) -> list[list[FactUpdate]]:
    """For each excerpt, the updates that bring a fact which may be read in this scope.

    A reply has those of the message that it answers, since it tends to repeat it.
    """

    def is_readable(update: FactUpdate) -> bool:
        if not (other := update.other) or other.text is None:
            return False
        is_stored = scope.stored_before is None or other.id < scope.stored_before
        return is_stored and scope.audience in (PRIVATE, other.audience)

    found = load_items(db, [excerpt[0] for excerpt in excerpts])
    answered = {i.id: i.parent_id for i in found.values() if i.role == "assistant" and i.parent_id}
    updates = updates_of(db, (found | load_items(db, answered.values())).values())
    result = []
    for item_id, start, stop, *_ in excerpts:
        its = [each for each in updates.get(item_id, ()) if each.touches(start, stop)]
        its += updates.get(answered.get(item_id, 0), ())
        its += [replace(each, other=each.between) for each in its if each.between]
        result.append([*filter(is_readable, its)])
    return result


def _add_companions(
    excerpts: Sequence[Excerpt], updates: Sequence[list[FactUpdate]], shown: set[int]
) -> list[Excerpt]:
    """`shown` collects the facts that are there, so that none is there twice.

    A companion comes first, so that cutting the list short never leaves the old words alone.
    """
    result = []
    for excerpt, its in zip(excerpts, updates, strict=True):
        for other in (each.other for each in its if each.other):
            if other.id not in shown:
                shown.add(other.id)
                result.append([other.id, 0, len(other.text or "")])
        if excerpt[0] not in shown:
            result.append(excerpt)
        if any(each.ended is None for each in its):
            shown.add(excerpt[0])  # The other side of the conflict would bring it again.
    return result


def _in_words(updates: list[FactUpdate]) -> dict[str, list[str]]:
    """The texts of the other facts, for a door that shows hits and not excerpts."""
    found: dict[str, list[str]] = {}
    for each in updates:
        if each.other is each.between:
            continue
        texts = found.setdefault("now" if each.ended else "conflicts_with", [])
        if each.other and each.other.text and each.other.text not in texts:
            texts.append(each.other.text)
    return found
