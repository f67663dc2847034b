"""Fits the test of whether memory holds an answer at all, on model-written questions."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from everthread.memory.classifier import read_examples
from everthread.memory.search.relevance import says_nothing, signs_of_answer

from ..lives.life import DATA, Life
from .data import History
from .examples import OWNER, matrix_of, memory_of, owner_half

# An answer that is withheld costs more than a few idle hits do, so this many must pass.
_ANSWERS_KEPT = 0.93
_LIVES = ("first", "second")


def labelled() -> Iterator[tuple[str, History, dict[str, bool]]]:
    """Each history by name, and whether it answers each question."""
    more = read_examples((OWNER / "unanswerable.md").read_text(encoding="utf-8"))
    for history in owner_half(held_out=False):
        asked = {each.text: bool(each.evidence) for each in history.questions}
        yield history.path.stem, history, asked | dict.fromkeys(more[history.path.stem], False)
    for name in _LIVES:
        life = Life(DATA / name)
        history = History(DATA / name / "history.jsonl", life.messages, [])
        yield name, history, {each.question: bool(each.needs) for each in life.questions}


def holds_answer(homes: Path | None) -> dict[str, float]:
    rows, answered = [], []
    for name, history, questions in labelled():
        with memory_of([history], homes, name) as memory:
            for question, has_answer in questions.items():
                query, matrix = matrix_of(memory, question, history.now, None)
                order = np.argsort(-matrix.scores())
                if signs := signs_of_answer(query, matrix, order[~says_nothing(matrix)[order]]):
                    rows.append(signs)
                    answered.append(has_answer)
    table = np.array([list(each.values()) for each in rows])
    spread = table.std(axis=0).clip(1e-6)
    slopes = LogisticRegression().fit((table - table.mean(axis=0)) / spread, answered).coef_[0]
    weights = dict(zip(rows[0], (slopes / spread).tolist(), strict=True))
    least = np.quantile((table @ (slopes / spread))[answered], 1 - _ANSWERS_KEPT)
    return weights | {"constant": -float(least)}
