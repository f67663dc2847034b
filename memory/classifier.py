"""Tells what kind of thing a sentence is, from its vector and some example sentences.

The examples are a Markdown file: `## label`, then one sentence a line. They are embedded by the
embedder in use, so the classifier knows all of its languages, and a change of embedder refits it.
"""

import hashlib
import threading
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import numpy as np

from ..config.paths import cache_folder
from ..models.encoders import Embedder
from ..models.onnx_model import Floats

_STEPS, _STEP_SIZE, _MOMENTUM = 400, 2.0, 0.9
_SHRINKAGE = 3e-4
_SPELLING_COLUMNS = 2048


class SentenceClassifier:
    """Logistic regression on an embedder's vectors, fitted on first use and then cached on disk.

    Its methods raise `ModelError` when they need the embedder and it fails.
    """

    def __init__(self, embedder: Embedder, examples: Path, spelling: float = 0) -> None:
        """`spelling` weighs a text's letters beside its vector, which blurs tense and person."""
        self._embedder, self._path, self._spelling = embedder, examples, spelling
        self._lock = threading.Lock()
        self._fitted: dict[str, Floats] | None = None

    def classify(self, texts: Sequence[str], vectors: Floats | None = None) -> dict[str, Floats]:
        """For each label, its probability for each text. `vectors` are theirs, if known."""
        table = self._table(texts, vectors) if texts else np.zeros((0, 0), np.float32)
        return self.classify_vectors(table)

    def classify_vectors(self, vectors: Floats) -> dict[str, Floats]:
        """The same for texts that are embedded already, one a row, if spelling has no weight."""
        rows = self._rows()
        weights = np.stack(list(rows.values()))
        vectors = vectors.reshape(len(vectors), weights.shape[1] - 1)
        # Not `@`: BLAS's threads would spin on through the rest of the turn.
        logits = np.einsum("ij,kj->ik", vectors, weights[:, :-1]) + weights[:, -1]
        return dict(zip(rows, _softmax(logits).T, strict=True))

    def direction(self, label: str) -> Floats:
        """The unit vector along which texts grow more like this label's examples."""
        weights = self._rows()[label][:-1]
        return weights / max(float(np.linalg.norm(weights)), 1e-9)

    def _table(self, texts: Sequence[str], vectors: Floats | None = None) -> Floats:
        vectors = self._embedder.embed(texts) if vectors is None else vectors
        return np.c_[vectors, self._spelling * _spellings(texts)] if self._spelling else vectors

    def _rows(self) -> dict[str, Floats]:
        """Each label's weights, with its bias last."""
        with self._lock:
            self._fitted = self._fitted or self._load_or_fit()
            return self._fitted

    def _load_or_fit(self) -> dict[str, Floats]:
        source = self._path.read_text(encoding="utf-8")
        # A vector stands for the embedder, since a server may change the model behind a name.
        size = len(self._embedder.embed_query("."))
        key = f"{self._embedder.space} {size} {_STEPS} {_SHRINKAGE} {source}"
        if self._spelling:
            key += f" {self._spelling} {_SPELLING_COLUMNS}"
        cached = cache_folder() / "classifiers" / f"{hashlib.sha256(key.encode()).hexdigest()}.npz"
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(cached) as stored:
            return dict(stored)
        examples = read_examples(source)
        vectors = self._table([text for texts in examples.values() for text in texts])
        labels = np.repeat(np.arange(len(examples)), [len(texts) for texts in examples.values()])
        fitted = dict(zip(examples, fit_weights(vectors, labels).T, strict=True))
        with suppress(OSError):  # With no cache, the next process fits it again.
            cached.parent.mkdir(parents=True, exist_ok=True)
            partial = cached.with_stem(uuid4().hex)
            np.savez(partial, allow_pickle=False, **fitted)
            partial.replace(cached)
        return fitted


def read_examples(source: str) -> dict[str, list[str]]:
    """The sentences under each `## label`. What stands before the first label is a comment."""
    sections = (section.strip().splitlines() for section in f"\n{source}".split("\n## ")[1:])
    return {label.strip(): list(filter(None, lines)) for label, *lines in sections}


def fit_weights(vectors: Floats, labels: np.ndarray) -> Floats:
    """One column of weights for each label, with the bias as the last row."""
    # Some embedders put all texts close together, so the vectors are centred and spread first.
    centre = vectors.mean(axis=0)
    spread = max(float(np.linalg.norm(vectors - centre, axis=1).mean()), 1e-6)
    table = np.c_[(vectors - centre) / spread, np.full(len(vectors), 0.3)].astype(np.float32)
    wanted = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    # The weights are a sum of the examples, so the steps need only each one's share in it.
    alike = table @ table.T
    shares, speed = np.zeros((2, *wanted.shape), np.float32)
    for _ in range(_STEPS):
        # Not `@`: BLAS's threads wait for each other at each step, for seconds on a busy machine.
        logits = np.einsum("ij,kj->ik", alike, np.ascontiguousarray(shares.T))
        slope = (_softmax(logits) - wanted) / len(table) + _SHRINKAGE * shares
        speed = _MOMENTUM * speed - _STEP_SIZE * slope
        shares += speed
    weights = table.T @ shares
    scaled = weights[:-1] / spread
    return np.vstack([scaled, 0.3 * weights[-1] - centre @ scaled]).astype(np.float32)


def _spellings(texts: Sequence[str]) -> Floats:
    """For each text, a unit vector of the runs of two to four letters in it, hashed."""
    table = np.zeros((len(texts), _SPELLING_COLUMNS), np.float32)
    for row, text in zip(table, texts, strict=True):
        text = f" {text.lower()} ".replace("’", "'")
        runs = (text[at : at + size] for size in (2, 3, 4) for at in range(len(text) - size + 1))
        row[[zlib.crc32(run.encode(errors="replace")) % len(row) for run in runs]] = 1
    return table / np.linalg.norm(table, axis=1, keepdims=True)


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
