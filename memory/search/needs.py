"""What a question needs from memory, and what kind of sentence a memory is, in any language."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...models.encoders import Embedder
from ...models.onnx_model import Floats
from ..classifier import SentenceClassifier

_LIKELY = 0.5
# How far a question's vector is bent towards the owner's preferences and instructions.
_BEND = 1.0


@dataclass(frozen=True)
class Need:
    """The probability of each kind of question. `question_examples.md` shows what they are."""

    pointed: float = 1.0
    wide: float = 0.0
    """A list, a count, an order or a summary."""
    advice: float = 0.0
    reply: float = 0.0
    """About what the assistant said."""
    general: float = 0.0
    """About the world, not the owner."""
    remark: float = 0.0

    @property
    def is_wide(self) -> bool:
        return self.wide > max(self.pointed, self.advice, self.reply, self.general, self.remark)

    @property
    def is_advice(self) -> bool:
        return self.advice > _LIKELY

    @property
    def shaped(self) -> float:
        """The probability that the owner's preferences and instructions should shape the answer."""
        return self.advice + self.general


class Classifiers:
    """Recall's two classifiers. Both raise `ModelError` if the embedder fails."""

    def __init__(self, embedder: Embedder) -> None:
        here = Path(__file__).parent
        self._embedder = embedder
        self.questions = SentenceClassifier(embedder, here / "question_examples.md")
        self.sentences = SentenceClassifier(embedder, here / "sentence_examples.md")

    def need_of(self, question: str) -> Need:
        kinds = self.questions.classify_vectors(self._embedder.embed_query(question)[np.newaxis])
        return Need(**{kind: float(chances[0]) for kind, chances in kinds.items()})

    def towards_wishes(self, question: str) -> list[Floats]:
        """Vectors near the preferences, and the instructions, on the question's subject."""
        vector = self._embedder.embed_query(question)
        kinds = ("preference", "instruction")
        return [
            (vector + _BEND * self.sentences.direction(kind)).astype(np.float32) for kind in kinds
        ]
