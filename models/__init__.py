"""Chat models, the embedder and the reranker."""
