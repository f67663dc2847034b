"""Other memory systems. Each stores one item a message, as `speaker: text`, with no LLM."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

from .data import HITS, History

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_DEPTH = 30


def texts_of(history: History) -> dict[str, str]:
    return {each["id"]: f"{each['speaker']}: {each['text']}" for each in history.messages}


@cache
def _embeddings() -> Any:
    from langchain_huggingface import HuggingFaceEmbeddings

    return HuggingFaceEmbeddings(model_name=EMBEDDER)


class LangGraphStore:
    def __init__(self) -> None:
        from langgraph.store.memory import InMemoryStore

        self._store = InMemoryStore(index={"embed": _embeddings(), "dims": 384, "fields": ["text"]})

    def store(self, history: History) -> None:
        for key, text in texts_of(history).items():
            self._store.put(("chat",), key, {"text": text})

    def recall(self, question: str, now: datetime) -> list[str]:
        return [item.key for item in self._store.search(("chat",), query=question, limit=HITS)]


class LangChainHybrid:
    def __init__(self, folder: Path, reranked: bool) -> None:
        from langchain_chroma import Chroma
        from sentence_transformers import CrossEncoder

        self._vectors = Chroma("chat", _embeddings(), persist_directory=str(folder))
        self._reranker = CrossEncoder(RERANKER) if reranked else None

    def store(self, history: History) -> None:
        from langchain_classic.retrievers import EnsembleRetriever
        from langchain_community.retrievers import BM25Retriever
        from langchain_core.documents import Document

        documents = [Document(text, metadata={"id": k}) for k, text in texts_of(history).items()]
        self._vectors.add_documents(documents)
        self._retriever = EnsembleRetriever(
            retrievers=[
                BM25Retriever.from_documents(documents, k=_DEPTH),
                self._vectors.as_retriever(search_kwargs={"k": _DEPTH}),
            ]
        )

    def recall(self, question: str, now: datetime, depth: int = _DEPTH) -> list[str]:
        found = self._retriever.invoke(question)[:depth]
        if self._reranker:
            ranks = self._reranker.rank(question, [each.page_content for each in found[:_DEPTH]])
            found[:_DEPTH] = [found[int(rank["corpus_id"])] for rank in ranks]
        return [each.metadata["id"] for each in found]


class Mem0:
    def __init__(self, folder: Path, embedder: str) -> None:
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=str(folder))
        from mem0 import Memory
        from mem0.utils.spacy_models import get_nlp_lemma

        if not get_nlp_lemma():  # mem0 would go on without, and do worse than it can.
            raise SystemExit("Install spaCy's en_core_web_sm into the peers' environment.")
        store = {"path": str(folder / "qdrant"), "embedding_model_dims": 384, "on_disk": True}
        self._memory = Memory.from_config(
            {
                # It insists on an LLM, which `infer=False` never calls.
                "llm": {"provider": "openai", "config": {"api_key": "unused"}},
                "embedder": {"provider": "huggingface", "config": {"model": embedder}},
                "vector_store": {"provider": "qdrant", "config": store},
                "history_db_path": str(folder / "history.db"),
            }
        )
        self._memory.vector_store._bm25_encoder = _bm25(folder)
        self.recall("Load the models.", datetime.now().astimezone())

    def store(self, history: History) -> None:
        for key, text in texts_of(history).items():
            self._memory.add(text, user_id="owner", metadata={"message": key}, infer=False)

    def recall(self, question: str, now: datetime, depth: int = _DEPTH) -> list[str]:
        found = self._memory.search(question, filters={"user_id": "owner"}, top_k=depth)
        return [each["metadata"]["message"] for each in found["results"]]


def _bm25(folder: Path) -> Any:
    """mem0's keyword encoder. All it would download is a stop list, so it is given spaCy's."""
    from fastembed import SparseTextEmbedding
    from spacy.lang.en.stop_words import STOP_WORDS

    (folder / "english.txt").write_text("\n".join(STOP_WORDS), encoding="utf-8")
    return SparseTextEmbedding("Qdrant/bm25", specific_model_path=str(folder))


@contextmanager
def langgraph_store(folder: Path) -> Iterator[LangGraphStore]:
    yield LangGraphStore()


@contextmanager
def langchain_hybrid(folder: Path, reranked: bool = False) -> Iterator[LangChainHybrid]:
    yield LangChainHybrid(folder, reranked)


@contextmanager
def mem0(folder: Path, embedder: str = EMBEDDER) -> Iterator[Mem0]:
    yield Mem0(folder, embedder)


langchain_reranked = partial(langchain_hybrid, reranked=True)
mem0_with_our_embedder = partial(
    mem0, embedder="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
)
