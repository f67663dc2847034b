"""Questions with the signals of their candidates, and linear weights fitted to them."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from everthread.memory.search.candidates import Column
from everthread.memory.search.ranking import best_span, reranker_input
from everthread.memory.search.scope import Scope
from everthread.memory.search.signals import Signals, build_matrix
from everthread.record.items import load_items

from . import ours
from .data import HITS, History, histories

OWNER = Path(__file__).with_name("owner")
_SHRINKAGE = 0.005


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


def examples_of(chosen: Iterable[History]) -> list[Example]:
    found = []
    for history in chosen:
        with tempfile.TemporaryDirectory() as folder, ours.fast(Path(folder)) as system:
            system.store(history)
            search = system.memory.search
            indexes = search.ranker.indexes
            for question in history.answerable:
                query = search.plan(question.text, history.now, Scope(), HITS)
                rankings = search.search_arms(query)
                fused = search.fuse(query, rankings)
                matrix = build_matrix(indexes, query, rankings, fused, system.memory.zone)
                assert matrix, "every question has candidates"
                with system.memory.record.read() as db:
                    items = load_items(db, matrix.context.ids.tolist())
                worth = [
                    question.score([items[each.id].external_id]) for each in matrix.context.items
                ]
                texts = [
                    reranker_input(matrix.context, row, best_span(indexes, query, said))
                    for row, said in enumerate(matrix.context.items)
                ]
                found.append(Example(query.text, matrix.signals, np.array(worth), texts))
    return found


def fit(examples: Sequence[Example], names: Sequence[str]) -> dict[str, float]:
    """Softmax loss of each piece of evidence against the candidates that are none."""
    table = np.concatenate([np.array([e.signals[name] for name in names]).T for e in examples])
    worth = np.concatenate([each.worth for each in examples])
    question = np.repeat(np.arange(len(examples)), [len(each.worth) for each in examples])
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
