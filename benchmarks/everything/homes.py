"""A home as years of use leave it, written straight into the record to save time."""

import random
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice, product
from pathlib import Path

import numpy as np
from sqlalchemy import Connection, select

from everthread.agent import Agent, Terms
from everthread.features.consolidation.tables import nights
from everthread.features.shelf.tables import SliceDetail, slices
from everthread.memory.batches.tables import unmined as unmined_table
from everthread.memory.entities.links import Named
from everthread.memory.facts import history, policy
from everthread.memory.facts.facts import wording_of
from everthread.memory.facts.portraits import PORTRAITS_JOB
from everthread.memory.observations import log
from everthread.memory.observations.entries import Entry
from everthread.record import schema, threads
from everthread.record.database import in_batches
from everthread.record.items import Item, load_items
from everthread.record.runs import ledger
from everthread.record.runs.tables import turn_runs
from everthread.record.storing import Draft, store

from ..recall.data import History, histories
from ..recall.filler import sentences_of, store_vectors
from ..shelf import year

_SITTING, _OBSERVED_AT_ONCE = 20, 100
_SENTENCES = 2_000
_GIVEN = "Ada Bruno Chiara Dmitri Elif Farid Greta Hugo Ines Jonas Keiko Luis Mira Nils Oona"
_FAMILY = "Abara Bianchi Costa Dvorak Eklund Fontaine Gruber Haddad Ito Jansen Kowal Lindqvist"

BEST_KNOWN = "Ada Abara"
"""The person who comes up most."""


@dataclass(frozen=True)
class Size:
    main: int
    """Messages in the main thread."""
    threads: int
    """Other threads, of `each` messages. Every fifth is a task's."""
    each: int
    messages_a_fact: int
    people: int
    episodes: int
    reminders: int
    days: int


SIZES = {
    "small": Size(200, 2, 40, 15, 5, 5, 3, 14),
    "large": Size(40_000, 250, 240, 30, 180, 100, 30, 1_000),
}


class Life:
    """Its texts are pairs of the sources' sentences, and their vectors the sums of the two."""

    def __init__(self, agent: Agent, size: Size, sources: list[History]) -> None:
        self._agent, self._memory, self._size = agent, agent.memory, size
        self._random, self._now = random.Random(0), datetime.now(UTC)
        known = sorted({each for source in sources for each in sentences_of(source) if each})
        self._sentences = self._random.sample(known, min(_SENTENCES, size.main, len(known)))
        self._vectors = self._memory.search.embedder.embed(self._sentences)
        self._people = [*map(" ".join, product(_GIVEN.split(), _FAMILY.split()))][: size.people]
        self._made_of: dict[str, list[int]] = {}
        self._last_run = 0

    def live(self) -> None:
        size, record = self._size, self._memory.record
        for number in range(size.threads):
            days = size.days * (1 - number / size.threads)
            with record.write() as db:
                is_task = number % 5 == 4
                thread = threads.create(db, f"{'task-' if is_task else 'Project '}{number}")
                self._talk(db, thread.id, size.each, days, days / 2, is_task=is_task)
        main = self._memory.threads.ensure(threads.MAIN)
        with record.write() as db:
            self._talk(db, main.id, size.main, size.days, 0.1)
            self._embed(db)
            self._spend(db)
            _leave_no_backlog(db)
        for text, _ in islice(year(), size.episodes):
            self._agent.shelf.add(self._agent.shelf.checked(text))
        for number in range(size.reminders):
            self._agent.schedules.add(self._text(), at=f"in {300 + number}d")
        self._memory.finish_indexing()

    def _text(self, about: str = "") -> str:
        picked = self._random.sample(range(len(self._sentences)), 2)
        text = " ".join(self._sentences[each] for each in picked)
        text = f"{text} That is what {about} told me." if about else text
        self._made_of[text] = picked
        return text

    def _person(self) -> str:
        """A few people come up far more often than the rest."""
        return self._people[int(len(self._people) * self._random.random() ** 3)]

    def _talk(
        self,
        db: Connection,
        thread: int,
        count: int,
        since: float,
        until: float,
        *,
        is_task: bool = False,
    ) -> None:
        """It lasts from `since` days ago to `until`."""
        drafts = []
        for number in range(count):
            days = since - (since - until) * (number - number % _SITTING) / count
            when = self._now - timedelta(days=days) + timedelta(minutes=number % _SITTING)
            text = self._text(self._person() if number % 6 == 0 else "")
            origin, role = ("agent", "assistant") if number % 2 else ("owner", "user")
            drafts.append(Draft("message", text, origin, when, role=role, speaker=role))
        ids = threads.append(db, thread, drafts)
        loaded = load_items(db, ids)
        said = [loaded[key] for key in ids]
        run = {"thread_id": thread, "status": "done", "terms": ledger.stored(Terms())}
        run |= {"restarts": 0, "parent_id": self._last_run if is_task else None}
        runs = [{"id": each.id, "started": each.time, "reply_id": each.id + 1} for each in said]
        # A task is one run, however long its thread.
        db.execute(turn_runs.insert().values(run), runs[:1] if is_task else runs[::2])
        self._last_run = said[0].id
        self._slice(db, said)
        self._observe(db, said[:-_SITTING])
        for source in said[:: self._size.messages_a_fact * 2] * 2:
            about = self._person()
            fact = policy.Proposal(
                self._text(about), "owner", source.time, source, [Named(about, "person")]
            )
            wording = wording_of(self._memory.record, fact.text)
            policy.apply(db, history.begin_run(db, "extract"), fact, wording)

    def _slice(self, db: Connection, said: list[Item]) -> None:
        for sitting in in_batches(said, _SITTING):
            first, last, text = sitting[0], sitting[-1], self._text()
            detail = SliceDetail(title=text[:30], summary=text)
            draft = Draft("slice", text, "agent", first.time, thread_id=first.thread_id)
            draft.detail, draft.derived_from = detail, [each.id for each in sitting]
            row = {"item_id": store(db, [draft])[0], "thread_id": first.thread_id, "closed": True}
            row |= {"first": first.position, "last": last.position, "ended": last.time}
            db.execute(slices.insert(), row)

    def _observe(self, db: Connection, said: list[Item]) -> None:
        def add(stretch: list[Item], entries: int, generation: int) -> None:
            cited = stretch[:: len(stretch) // entries]
            made = [Entry("medium", [n], None, [self._text()]) for n in range(len(cited))]
            ends = {"after": stretch[0].position - 1, "through_id": stretch[-1].id}
            log.add_part(db, made, cited, generation=generation, **ends)

        for stretch in in_batches(said, _OBSERVED_AT_ONCE):
            add([*stretch], 4, 0)
        if len(said) > 10 * _OBSERVED_AT_ONCE:
            add(said[: (len(said) // _OBSERVED_AT_ONCE - 5) * _OBSERVED_AT_ONCE], 200, 1)

    def _embed(self, db: Connection) -> None:
        waiting = select(schema.items.c.id, schema.items.c.text).where(schema.items.c.space == "")
        for rows in in_batches(db.execute(waiting).all()):
            matrix = self._vectors[[self._made_of[row.text] for row in rows]].sum(axis=1)
            matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
            texts = {row.id: row.text for row in rows}
            store_vectors(db, self._memory.search.embedder.space, texts, matrix)

    def _spend(self, db: Connection) -> None:
        days = [self._now.date() - timedelta(days=n + 1) for n in range(self._size.days)]
        spent = {"calls": 9, "input_tokens": 9_000, "cached_tokens": 6_000, "output_tokens": 900}
        rows = [
            {"day": day.isoformat(), "purpose": purpose, "model": "scripted", **spent}
            for day, purpose in product(days, ["chat", "observe", "extract", "slice"])
        ]
        db.execute(schema.usage.insert(), rows)


def _leave_no_backlog(db: Connection) -> None:
    """As if every text had been mined, and every fact read at night."""
    db.execute(unmined_table.delete())
    night = {"run_id": history.begin_run(db, "night"), "read_through": history.last_revision(db)}
    db.execute(
        nights.insert().values(status="kept", probes=0, found_before=0, found_after=0), night
    )


def build(home: Path, size: Size, data: Path) -> None:
    """The history that the questions are about goes in first, as the oldest."""
    unfinished = home.with_suffix(".unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    with Agent.open(unfinished, background=False) as agent:
        agent.memory.import_file(histories(data / "check")[0].path)
        Life(agent, size, histories(data / "tune")).live()
        agent.memory.jobs.enqueue(PORTRAITS_JOB)
        agent.work()
    unfinished.rename(home)
