"""The [recall] section of the settings."""

from pydantic import PositiveInt

from .section import Section


class RecallSettings(Section):
    enabled: bool = True
    arms: tuple[str, ...] = ("semantic", "keyword", "temporal")
    keyword_backend: str = "fts5"
    embedder: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    reranker: str = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
    rerank: bool = True
    budget_tokens: PositiveInt = 1200
