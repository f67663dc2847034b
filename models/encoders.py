"""The embedder and the reranker. Each loads its model when it is first used."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from ..config.errors import ModelError, one_line
from ..config.sections import Device, RecallSettings
from . import onnx_model
from .onnx_model import Floats, Kind, Texts
from .torch_encoder import TorchEncoder, gpu

log = logging.getLogger(__name__)

_RETRY_SECONDS = 60
_TIMEOUT_SECONDS = 30
_MOST_TEXTS = 100  # Gemini takes no more at once.
# Fewer texts than this are embedded sooner than torch starts.
_WORTH_A_GPU = 128
_UNRELATED = ["The invoice is overdue.", "Owls hunt at night.", "Суп остыл.", "火山爆发了。"]


class ServedEmbedder:
    """An embedder on an OpenAI-compatible server."""

    query_prefix = text_prefix = ""

    def __init__(self, name: str, url: str, key: str | None) -> None:
        import openai

        self._name, self._url = name, url
        # Given no key, the client would send the one in OPENAI_API_KEY to whatever server this is.
        self._client = openai.OpenAI(
            base_url=url, api_key=key or "none", timeout=_TIMEOUT_SECONDS, max_retries=1
        )

    def run(self, texts: Texts) -> Floats:
        batches = (texts[at : at + _MOST_TEXTS] for at in range(0, len(texts), _MOST_TEXTS))
        return np.concatenate([self._embed(batch) for batch in batches])

    def _embed(self, texts: Texts) -> Floats:
        import openai

        try:
            answer = self._client.embeddings.create(
                model=self._name, input=[str(text) for text in texts], encoding_format="float"
            )
            # Gemini leaves out an index of 0.
            rows = {each.index or 0: each.embedding for each in answer.data}
            vectors = np.array([rows[index] for index in range(len(texts))], np.float32)
        except (openai.AuthenticationError, openai.PermissionDeniedError):
            raise ModelError(f"{self._url} refused recall.embedder_api_key.") from None
        except openai.APIError as error:
            raise ModelError(f"{self._url} gave no embeddings: {one_line(error)}") from None
        except (AttributeError, KeyError, TypeError, ValueError):
            vectors = np.zeros(0, np.float32)
        if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
            raise ModelError(f"{self._url} did not answer with one vector for each text.")
        return vectors


Encoder = ServedEmbedder | TorchEncoder | onnx_model.UnloadableModel
"""Its `run` gives one row of output for each text or pair, in the order given."""


class _LazyEncoder:
    """A model that is loaded on first use, and left alone for a while after it has failed."""

    def __init__(self, loader: Callable[[], Encoder]) -> None:
        self._loader = loader
        self._lock = threading.Lock()
        self._loaded: Encoder | None = None
        self._failure: tuple[float, ModelError] | None = None

    def load(self) -> Encoder:
        with self._lock:
            # A download or a dead server fails slowly; every step of a turn must not wait for it.
            if self._failure and time.monotonic() < self._failure[0]:
                raise ModelError(str(self._failure[1]))
            try:
                self._loaded = self._loaded or self._loader()
            except ModelError as error:
                raise self._note_failure(error) from error.__cause__
            return self._loaded

    def run(self, texts: Texts) -> Floats:
        model = self.load()
        try:
            return model.run(texts)
        except ModelError as error:
            raise self._note_failure(error) from error.__cause__

    def embed(self, texts: Sequence[str], *, is_query: bool = False) -> Floats:
        model = self.load()
        prefix = model.query_prefix if is_query else model.text_prefix
        vectors = self.run([prefix + text for text in texts])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)

    def _note_failure(self, error: ModelError) -> ModelError:
        self._failure = (time.monotonic() + _RETRY_SECONDS, error)
        return error


def _local_encoder(kind: Kind, name: str, device: Device) -> Encoder:
    if device != "gpu":
        return onnx_model.UnloadableModel(kind, name)
    if found := gpu():
        return TorchEncoder(kind, name, found)
    raise ModelError('Torch finds no GPU. Set recall.device to "auto".')


class Embedder:
    def __init__(
        self, name: str, device: Device = "auto", url: str | None = None, key: str | None = None
    ) -> None:
        """With `url`, the model of that name on that server."""
        self.name = name
        # Some servers ignore the name, so the same one may mean another model on another server.
        self.space = hashlib.sha256(f"{url or ''}{name}".encode()).hexdigest()[:8]
        """Names the vector space. Vectors of different spaces are never compared."""
        self._model = _LazyEncoder(
            lambda: (
                ServedEmbedder(name, url, key) if url else _local_encoder("embedder", name, device)
            )
        )
        use_gpu = device == "auto" and not url
        self._bulk = (
            _LazyEncoder(lambda: _local_encoder("embedder", name, "gpu")) if use_gpu else None
        )
        # Several arms want the same query's vector at the same moment.
        self._one_query_at_a_time = threading.Lock()
        self._query_vector = lru_cache(maxsize=16)(
            lambda text: self._model.embed([text], is_query=True)[0]
        )

    @classmethod
    def of(cls, settings: RecallSettings) -> "Embedder":
        key = settings.embedder_api_key.get_secret_value() if settings.embedder_api_key else None
        return cls(settings.embedder, settings.device, settings.embedder_url, key)

    @cached_property
    def floor(self) -> float:
        """The similarity of unrelated texts: near 0 for some models, and 0.7 for others."""
        vectors = self.embed(_UNRELATED)
        return min(float((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)].mean()), 0.99)

    def embed(self, texts: Sequence[str]) -> Floats:
        if self._bulk and len(texts) >= _WORTH_A_GPU and gpu():
            try:
                return self._bulk.embed(texts)
            except ModelError as error:
                log.warning("Embedding goes on without the GPU: %s", error)
                self._bulk = None
        return self._model.embed(texts)

    def embed_query(self, text: str) -> Floats:
        with self._one_query_at_a_time:
            return self._query_vector(text)


class Reranker:
    def __init__(self, name: str, device: Device = "auto") -> None:
        self._model = _LazyEncoder(lambda: _local_encoder("reranker", name, device))

    def load(self) -> None:
        self._model.load()

    def score(self, query: str, texts: Sequence[str]) -> list[float]:
        """For each text, the logit that it answers the query."""
        return self._model.run([(query, text) for text in texts]).reshape(len(texts)).tolist()
