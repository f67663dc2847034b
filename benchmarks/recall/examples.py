"""Questions with the signals of their candidates, and linear weights fitted to them."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from everthread.memory.memory import Memory
from everthread.memory.search.candidates import Column
from everthread.memory.search.query import Query
from everthread.memory.search.ranking import best_span, reranker_input
from everthread.memory.search.scope import Scope
from everthread.memory.search.signals import CHOSEN, FeatureMatrix, Signals, build_matrix
from everthread.record.items import load_items

from . import ours
from .data import HITS, History, Question, histories

OWNER = Path(__file__).with_name("owner")
_SHRINKAGE = 0.005
_PULL_TO_PRIOR = 0.02


@dataclass(frozen=True)
class Example:
    question: str
    signals: Signals
    worth: Column
    """Each candidate's share of the evidence."""
    passages: list[str]

    def scores(self, weights: dict[str, float]) -> Column:
        return np.sum([weight * self.signals[name] for name, weight in weights.items()], axis=0)

    def recall(self, weights: dict[str, float]) -> float:
        return float(self.worth[np.argsort(-self.scores(weights))[:HITS]].sum())


def owner_half(held_out: bool) -> list[History]:
    """Weights are fitted on every other question of the owner's chats, and judged on the rest."""
    return [replace(each, questions=each.questions[held_out::2]) for each in histories(OWNER)]


def examples_of(
    chosen: Iterable[Sequence[History]], limit: int | None = HITS, homes: Path | None = None
) -> list[Example]:
    """Each group of histories shares a home, which is kept for the next run if `homes` is given."""
    found = []
    for group in chosen:
        with memory_of(group, homes) as memory:
            asked = (question for history in group for question in history.answerable)
            found += (_example(memory, each, group[0].now, limit) for each in asked)
    return found


@contextmanager
def memory_of(group: Sequence[History], homes: Path | None, name: str = "") -> Iterator[Memory]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = (homes or Path(scratch)) / (name or group[0].path.stem)
        folder.mkdir(parents=True, exist_ok=True)
        with ours.fast(folder) as system:
            for history in group:
                system.store(history)
            yield system.memory


def matrix_of(
    memory: Memory, question: str, now: datetime, limit: int | None
) -> tuple[Query, FeatureMatrix]:
    search, indexes = memory.search, memory.search.ranker.indexes
    query = search.plan(question, now, Scope(), limit)
    rankings = search.search_arms(query)
    fused = search.fuse(query, rankings)
    matrix = build_matrix(indexes, search.classifiers, query, rankings, fused, memory.zone)
    assert matrix, "every question has candidates"
    return query, matrix


def _example(memory: Memory, question: Question, now: datetime, limit: int | None) -> Example:
    query, matrix = matrix_of(memory, question.text, now, limit)
    indexes = memory.search.ranker.indexes
    with memory.record.read() as db:
        items = load_items(db, matrix.context.ids.tolist())
    worth = [question.score([items[each.id].external_id]) for each in matrix.context.items]
    texts = [
        reranker_input(matrix.context, row, best_span(indexes, query, said))
        for row, said in enumerate(matrix.context.items if limit else ())
    ]
    return Example(query.text, matrix.signals, np.array(worth), texts)


def fit_shares(
    examples: Sequence[Example], names: Sequence[str], prior: dict[str, float]
) -> dict[str, float]:
    """Weights near `prior` whose softmax is each candidate's expected share of the evidence."""
    table, worth, question = _stacked(examples, names)
    chosen = np.concatenate([each.scores(CHOSEN) for each in examples])
    scale = table.std(axis=0) + 0.03
    table, start = table / scale, np.array([prior.get(name, 0) for name in names]) * scale

    def loss_and_slope(weights: Column) -> tuple[float, Column]:
        odds = np.exp((table @ weights + chosen).clip(-40, 40))
        shares, moved = odds / np.bincount(question, odds)[question], weights - start
        loss = -worth @ np.log(shares) / len(examples)
        slope = (shares * np.bincount(question, worth)[question] - worth) @ table / len(examples)
        return loss + _PULL_TO_PRIOR * moved @ moved, slope + 2 * _PULL_TO_PRIOR * moved

    best = minimize(loss_and_slope, start, jac=True, method="L-BFGS-B")
    return dict(zip(names, (best.x / scale).tolist(), strict=True))


def _stacked(examples: Sequence[Example], names: Sequence[str]) -> tuple[Column, Column, Column]:
    """All candidates' signals, their worth, and the number of each one's question."""
    table = np.concatenate([np.array([e.signals[name] for name in names]).T for e in examples])
    worth = np.concatenate([each.worth for each in examples])
    question = np.repeat(np.arange(len(examples)), [len(each.worth) for each in examples])
    return table, worth, question


def fit(examples: Sequence[Example], names: Sequence[str]) -> dict[str, float]:
    """Softmax loss of each piece of evidence against the candidates that are none."""
    table, worth, question = _stacked(examples, names)
    scale = table.std(axis=0) + 0.1
    table = table / scale

    def loss_and_slope(weights: Column) -> tuple[float, Column]:
        odds = np.exp((table @ weights).clip(-40, 40))
        wrong = odds * (worth == 0)
        rivals = np.bincount(question, wrong)[question]
        pull = worth / (odds + rivals)
        loss = worth @ np.log1p(rivals / odds) / len(examples)
        slope = (wrong * np.bincount(question, pull)[question] - pull * rivals) @ table
        return loss + _SHRINKAGE * weights @ weights, slope / len(
            examples
        ) + 2 * _SHRINKAGE * weights

    best = minimize(loss_and_slope, np.zeros(len(names)), jac=True, method="L-BFGS-B")
    return dict(zip(names, (best.x / scale).tolist(), strict=True))
