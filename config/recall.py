"""The [recall] section of the settings."""

from typing import Literal

from pydantic import PositiveInt

from .section import ApiKey, Section, Url

Device = Literal["auto", "cpu", "gpu"]

_MOST_PAIRS = 30


class RecallSettings(Section):
    enabled: bool = True
    arms: tuple[str, ...] = ("semantic", "keyword", "entities", "temporal")
    keyword_backend: str = "fts5"
    embedder: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    embedder_url: Url | None = None
    embedder_api_key: ApiKey | None = None
    device: Device = "auto"
    reranker: str = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
    effort: Literal["fast", "full"] = "full"
    budget_tokens: PositiveInt = 1200

    @property
    def pairs(self) -> int:
        """The most candidates that the cross-encoder reads for one query."""
        return _MOST_PAIRS if self.effort == "full" else 0
