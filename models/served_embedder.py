"""An embedder on an OpenAI-compatible server."""

import numpy as np

from ..config.errors import ModelError, one_line
from .onnx_model import Floats, Texts

_TIMEOUT_SECONDS = 30
_MOST_TEXTS = 100  # Gemini takes no more at once.


class ServedEmbedder:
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
