"""The embedder and the reranker. Each loads its model when it is first used."""

import hashlib
import threading
import time
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..config.errors import ModelError
from . import onnx_model
from .onnx_model import Floats, Kind, OnnxModel

_RETRY_LOADING_SECONDS = 60


class _Encoder:
    kind: Kind

    def __init__(self, name: str) -> None:
        self.name = name
        self._lock = threading.Lock()
        self._loaded: OnnxModel | None = None
        self._failure: tuple[float, ModelError] | None = None

    def load(self) -> OnnxModel:
        with self._lock:
            if self._loaded is None:
                # Offline, a download fails slowly; every step of a turn must not wait for it.
                if self._failure and time.monotonic() < self._failure[0]:
                    raise self._failure[1]
                try:
                    self._loaded = onnx_model.load(self.kind, self.name)
                except ModelError as error:
                    self._failure = (time.monotonic() + _RETRY_LOADING_SECONDS, error)
                    raise
            return self._loaded


class Embedder(_Encoder):
    kind = "embedder"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.space = hashlib.sha256(name.encode()).hexdigest()[:8]
        """Names the vector space. Vectors of different spaces are never compared."""
        # Several arms want the same query's vector.
        self.embed_query = lru_cache(maxsize=16)(self._embed_query)

    def embed(self, texts: Sequence[str]) -> Floats:
        prefix = self.load().text_prefix
        return self._unit_vectors([prefix + text for text in texts])

    def _embed_query(self, text: str) -> Floats:
        return self._unit_vectors([self.load().query_prefix + text])[0]

    def _unit_vectors(self, texts: list[str]) -> Floats:
        vectors = self.load().run(texts)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)


class Reranker(_Encoder):
    kind = "reranker"

    def score(self, query: str, texts: Sequence[str]) -> list[float]:
        """For each text, the logit that it answers the query."""
        return self.load().run([(query, text) for text in texts]).reshape(len(texts)).tolist()
