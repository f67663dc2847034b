"""How background work asks a model: the fast tier."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from typing import Any

from ..config.plugins import LANGCHAIN_IMPORT
from ..config.settings import Settings
from ..models.chat import Answer, Meter, Request
from ..models.tiers import Models, Tier, is_configured

Ask = Callable[[Request], Coroutine[Any, Any, Answer]]

_MOST_READING_TOKENS = 10_000


@dataclass(frozen=True)
class BackgroundModel:
    """The model that background work asks, with the owner's zone and its reading limit."""

    ask: Ask
    zone: tzinfo
    reading_tokens: int
    """How much material fits in one request."""

    @classmethod
    def of(cls, tier: Tier, zone: tzinfo, purpose: str) -> "BackgroundModel":
        ask = partial(tier.complete, purpose=purpose)
        return cls(ask, zone, min(_MOST_READING_TOKENS, tier.context_tokens // 4))

    async def instruct(self, instructions: str, task: str) -> Answer:
        return await self.ask(task_request(instructions, task))


def task_request(instructions: str, task: str) -> Request:
    return Request([{"role": "system", "content": instructions}, {"role": "user", "content": task}])


class LazyModels:
    """An agent's chat models, built when first needed: their packages take seconds to import."""

    def __init__(self, settings: Settings, meter: Meter) -> None:
        self._settings, self._meter = settings, meter
        self._models: Models | None = None
        self._building = threading.Lock()

    def load(self) -> Models:
        with self._building:
            if not self._models:
                with LANGCHAIN_IMPORT:
                    self._models = Models(self._settings, self._meter)
            return self._models

    async def get(self) -> Models:
        return self._models or await asyncio.to_thread(self.load)

    async def background(self, purpose: str) -> BackgroundModel:
        return BackgroundModel.of((await self.get()).fast, self._settings.zone, purpose)

    async def close(self) -> None:
        if self._models:
            await self._models.close()


def has_background_model(settings: Settings) -> bool:
    """Whether a model may do memory work. The weak local one may only if the owner says so."""
    configured = is_configured(settings.model) or is_configured(settings.fast_model)
    return configured or settings.local_model.background


def numbered(lines: Sequence[str], first: int = 1) -> str:
    return "\n".join(f"{number}. {line}" for number, line in enumerate(lines, first))
