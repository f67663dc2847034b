"""Other people's chats, in which to bury a history. They are recombined from the tuning set."""

import random
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import numpy as np
from sqlalchemy import Connection

from everthread.memory.index.vectors import PIECE_BITS
from everthread.memory.index.vectors import changes as changes_table
from everthread.memory.index.vectors import vectors as vectors_table
from everthread.memory.memory import Memory
from everthread.record import schema, threads
from everthread.record.storing import Draft

from .data import History

TEXTS = 25_000
EMBEDDED = 100_000
"""Up to this many messages have the real vector of their text, and later ones a blend of two."""

_CHAT, _SITTING = 1_000, 20
_START = datetime(2022, 1, 1, tzinfo=UTC)


class Filler:
    def __init__(self, memory: Memory, sources: list[History]) -> None:
        self._memory, self._random = memory, random.Random(0)
        sentences = sorted({each for history in sources for each in sentences_of(history)})
        self._texts = [" ".join(self._random.sample(sentences, 2)) for _ in range(TEXTS)]
        self._vectors = memory.search.embedder.embed(self._texts)
        self._count = 0

    def grow_to(self, count: int) -> None:
        while self._count < count:
            with self._memory.record.write() as db:
                self._add_chat(db)
        self._memory.upkeep.find_entities()
        self._memory.indexer.catch_up()

    def _add_chat(self, db: Connection) -> None:
        picked = [(self._count + offset) % TEXTS for offset in range(_CHAT)]
        self._random.shuffle(picked)
        matrix = self._vectors[picked]
        if self._count >= EMBEDDED:
            matrix += 0.6 * self._vectors[self._random.choices(range(TEXTS), k=_CHAT)]
            matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
        speakers = ["".join(self._random.choices("bdgkmrvz", k=7)).title() for _ in range(2)]
        start = _START + timedelta(days=self._random.uniform(0, 365))
        drafts = [
            Draft(
                "message",
                self._texts[text],
                "other",
                start + timedelta(weeks=number // _SITTING),
                role="other",
                speaker=speakers[number % 2],
            )
            for number, text in enumerate(picked)
        ]
        ids = threads.append(db, threads.create(db, f"filler {self._count}").id, drafts)
        texts = {key: draft.text for key, draft in zip(ids, drafts, strict=True)}
        store_vectors(db, self._memory.search.embedder.space, texts, matrix)
        self._count += _CHAT


def store_vectors(db: Connection, space: str, texts: dict[int, str], matrix: np.ndarray) -> None:
    """As if the embedder had given these vectors to the items with these ids and texts."""
    rows = [
        {"id": key << PIECE_BITS, "stop": len(text), "vector": vector.tobytes()}
        for (key, text), vector in zip(texts.items(), matrix.astype("<f2"), strict=True)
    ]
    db.execute(vectors_table.insert().values(space=space, start=0), rows)
    db.execute(changes_table.insert(), [{"vector_id": row["id"]} for row in rows])
    db.execute(schema.items.update().where(schema.items.c.id.in_(texts)).values(space=space))


def sentences_of(history: History) -> Iterator[str]:
    names = re.compile("|".join({rf",? ?\b{each['speaker']}\b" for each in history.messages}))
    for message in history.messages:
        yield from re.split(r"(?<=[.!?])\s+", names.sub("", message["text"]))
