"""Corrects a pinned sentence of the owner's, and takes back an edit or an unpinning."""

from datetime import UTC, datetime

from sqlalchemy import Connection, select

from ...config.errors import InputError
from ...memory.facts import history, policy
from ...memory.facts.facts import revert, wording_of
from ...memory.index.terms import subject_terms
from ...record.database import Record
from ...record.items import Item, link_sources, linked_to, load_item
from ...record.schema import facts, revisions, sources
from .tables import pins


def correct_sentence(record: Record, pin_id: int, text: str) -> int:
    """Store `text` as the fact that puts the sentence right, and return that fact's id.

    The sentence becomes a fact of its message first, since recall marks as outdated the words
    that stated an ended fact.
    """
    with record.write() as db:
        sentence = load_item(db, pin_id).text or ""
        message = load_item(db, history.source_ids(db, pin_id)[0])
        run_id = history.begin_run(db, "correct")
        drawn = _facts_that_lose_a_word(db, message, sentence, text)
        said = policy.Proposal(
            sentence, "owner", message.time, message, tainted=False, evidence=sentence
        )
        old = load_item(db, policy.apply(db, run_id, said, wording_of(record, sentence)))
        # Ended first, or a fix of its capitals would count as a repeat of it.
        history.set_end(db, old.id, old.time, None)
        right = policy.Proposal(text, "owner", datetime.now(UTC))
        new = load_item(db, policy.apply(db, run_id, right, wording_of(record, text)))
        for wrong in {each.id: each for each in (old, *drawn) if each.id != new.id}.values():
            policy.end(db, run_id, wrong, new, was_wrong=True)
        if pin_id not in history.source_ids(db, new.id):
            link_sources(db, new.id, [pin_id], derived=True)  # To be erased with the message.
        return new.id


def take_back(db: Connection, pin_id: int) -> None:
    """Undo the correction that took a pin's place, if any did, and pin it again."""
    if not db.scalar(select(pins.c.item_id).where(pins.c.item_id == pin_id)):
        raise InputError(f"{pin_id} has never been a pin.")
    successors = linked_to(db, [pin_id], derived=True)
    corrections = select(revisions.c.run_id).where(
        revisions.c.action == "correct",
        ~revisions.c.undone,
        (revisions.c.fact_id == pin_id) | revisions.c.other_id.in_(successors),
    )
    revert(db, revisions.c.run_id.in_(db.scalars(corrections).all()))
    db.execute(pins.update().where(pins.c.item_id == pin_id).values(removed=False))


def _facts_that_lose_a_word(db: Connection, message: Item, old: str, new: str) -> list[Item]:
    """The facts that rest on this message alone, and hold a word that the edit has taken out."""
    dropped = set(subject_terms(old)).difference(subject_terms(new))
    stated = select(facts.c.item_id).join(sources, sources.c.item_id == facts.c.item_id)
    ids = db.scalars(stated.where(sources.c.source_id == message.id, sources.c.derived)).all()
    found = (policy.holding(db, key) for key in ids if len(history.source_ids(db, key)) == 1)
    return [fact for fact in found if fact and dropped.intersection(subject_terms(fact.text or ""))]
