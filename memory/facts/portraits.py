"""A portrait sums up what holds of one entity, and cites the facts it rests on."""

import asyncio
import zlib
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import Connection, select

from ...config.errors import InvalidOutput
from ...models.structured import read_list
from ...record import withdrawal
from ...record.database import Record
from ...record.details import PortraitDetail
from ...record.items import PRIVATE, Item, any_untrusted, are_unchanged, least_trusted, load_items
from ...record.schema import facts, items
from ...record.storing import Draft, store
from ..background_model import BackgroundModel, numbered
from ..batches import samples
from ..batches.reader import Batch, Reader
from ..batches.skipping import is_aside
from ..entities import labels, links
from ..quoting import as_one_line, author, stamp
from ..secrets import holds_secret
from .tables import portraits

PORTRAITS_JOB = "portraits"

_PROMPT = Path(__file__).with_name("portrait.md").read_text(encoding="utf-8")
_FEWEST_FACTS = 2  # A single fact is its own portrait.
_MOST_SENTENCES = 8
_HOLDING = select(facts.c.item_id).where(facts.c.valid_to.is_(None))


class Sentence(BaseModel):
    """One sentence of a portrait, with the numbers of the facts that it cites."""

    text: str
    facts: list[int]


@dataclass(frozen=True)
class Subject:
    entity_id: int
    name: str
    fact_ids: list[int]

    @property
    def digest(self) -> int:
        return zlib.crc32(repr((self.name, self.fact_ids)).encode())


async def rewrite(record: Record, model: BackgroundModel, subjects: list[Subject]) -> None:
    for subject in subjects:
        name, newest = await asyncio.to_thread(_material, record, subject, model.reading_tokens)
        write = partial(_write, model, name)
        sample = partial(_write, model, samples.NAME, Batch(samples.FACTS))
        if written := await Reader(PORTRAITS_JOB, record, write, sample).as_one(newest):
            shown, sentences = written
            await asyncio.to_thread(_store, record, subject, name, sentences, list(shown))


async def _write(model: BackgroundModel, name: str, batch: Batch) -> list[tuple[str, list[Item]]]:
    shown = list(batch.texts)
    lines = [
        f"[{stamp(f.time, model.zone)}] {author(f)}: {as_one_line(f.text or '')}" for f in shown
    ]
    answer = await model.instruct(_PROMPT, f"Facts about {as_one_line(name)}:\n{numbered(lines)}")
    return _supported(read_list(answer, "sentences", Sentence), shown)


def portrait_id(db: Connection, entity_id: int) -> int | None:
    return db.scalar(select(portraits.c.item_id).where(portraits.c.entity_id == entity_id))


def stale_subjects(record: Record) -> list[Subject]:
    """The entities whose facts are not those that their portraits were made from."""
    with record.read() as db:
        readable = _HOLDING.join(items, items.c.id == facts.c.item_id).where(
            ~is_aside(PORTRAITS_JOB)
        )
        about = links.items_by_entity(db, readable, PRIVATE)
        about = {key: ids for key, ids in about.items() if len(ids) >= _FEWEST_FACTS}
        entities = labels.load_entities(db, about)
        written = {row.entity_id: row for row in db.execute(select(portraits))}
    if orphans := [row.item_id for key, row in written.items() if key not in about]:
        with record.write() as db:
            withdrawal.retire(db, orphans)
    subjects = (Subject(key, entities[key].name, ids) for key, ids in about.items())
    return [
        s for s in subjects if s.entity_id not in written or written[s.entity_id].digest != s.digest
    ]


def _material(record: Record, subject: Subject, tokens: int) -> tuple[str, list[Item]]:
    """The name to use, and the newest facts that fit."""
    with record.read() as db:
        names = [each.name for each in labels.fit_to_show(db, subject.entity_id)]
        found = load_items(db, subject.fact_ids).values()
    newest = sorted(found, key=lambda fact: fact.time, reverse=True)
    fitting = [fact for fact in newest if (tokens := tokens - fact.tokens - 12) > 0]
    return subject.name if subject.name in names else max(names, key=len, default=""), fitting[::-1]


def _supported(sentences: list[Sentence | None], shown: list[Item]) -> list[tuple[str, list[Item]]]:
    kept = []
    for sentence in filter(None, sentences[:_MOST_SENTENCES]):
        cited = [fact for number, fact in enumerate(shown, 1) if number in sentence.facts]
        if cited and sentence.text.strip():
            kept.append((sentence.text.strip(), cited))
    if sentences and not kept:  # With none, the model says that the facts are about others.
        raise InvalidOutput("No sentence of the portrait rests on a fact.")
    return [(text, cited) for text, cited in kept if not holds_secret(text)]


def _store(
    record: Record,
    subject: Subject,
    name: str,
    sentences: list[tuple[str, list[Item]]],
    shown: list[Item],
) -> None:
    # An entity may have its name from anyone's mention of it.
    is_named = any(name in (fact.text or "") for fact in shown)
    cited = {fact.id: fact for _, facts_cited in sentences for fact in facts_cited}
    body = " ".join(f"{text} [{', '.join(f'#{f.id}' for f in cites)}]" for text, cites in sentences)
    draft = Draft(
        "entity",
        f"{name}: {body or 'Nothing is known.'}",
        least_trusted(fact.origin for fact in shown),
        detail=PortraitDetail(entity=f"e{subject.entity_id}"),
        derived_from=list(cited) or [fact.id for fact in shown],
        searched=bool(sentences),
        tainted=any_untrusted(shown) or not is_named,
    )
    with record.write() as db:
        all_hold = set(db.scalars(_HOLDING)).issuperset(subject.fact_ids)
        if not (all_hold and are_unchanged(db, shown)):
            return  # They changed while it was written, which has asked for this job again.
        if old_id := portrait_id(db, subject.entity_id):
            withdrawal.retire(db, [old_id])
        (item_id,) = store(db, [draft])
        aside = set(db.scalars(select(items.c.id).where(is_aside(PORTRAITS_JOB))))
        subject = replace(subject, fact_ids=[key for key in subject.fact_ids if key not in aside])
        row = {"entity_id": subject.entity_id, "item_id": item_id, "digest": subject.digest}
        db.execute(portraits.insert(), row)
