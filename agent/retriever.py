"""The memory as a LangChain retriever."""

import asyncio
from typing import Any

from langchain_core.callbacks import CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever

from .agent import Agent


class MemoryRetriever(BaseRetriever):
    """A call also takes `k`, and the `now`, `since`, `until` and `as_of` of `memory.recall`."""

    agent: Agent
    k: int | None = None
    """By default, as many as are relevant and fit the token budget."""

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        hits = self.agent.memory.recall(query, options.pop("k", self.k), **options)
        return [
            Document(hit.matching_part(len(hit.text)), id=hit.id, metadata=hit.metadata())
            for hit in hits
        ]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, **options: Any
    ) -> list[Document]:
        # LangChain's own form of this drops the options.
        return await asyncio.to_thread(
            self._get_relevant_documents, query, run_manager=run_manager.get_sync(), **options
        )
