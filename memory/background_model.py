"""How background work asks a model: the fast tier."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial

from ..config.settings import Settings
from ..models.chat import Answer, Request
from ..models.tiers import Tier, is_configured

_MOST_READING_TOKENS = 10_000


@dataclass(frozen=True)
class BackgroundModel:
    """What a piece of background work has to work with."""

    ask: Callable[[Request], Awaitable[Answer]]
    zone: tzinfo
    reading_tokens: int
    """How much material fits in one request."""

    @classmethod
    def of(cls, tier: Tier, zone: tzinfo, purpose: str) -> "BackgroundModel":
        ask = partial(tier.complete, purpose=purpose)
        return cls(ask, zone, min(_MOST_READING_TOKENS, tier.context_tokens // 4))

    async def instruct(self, instructions: str, task: str) -> Answer:
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": task}]
        return await self.ask(Request(messages))


def has_background_model(settings: Settings) -> bool:
    """The local model is too weak to be trusted with memory, unless the owner says otherwise."""
    configured = is_configured(settings.model) or is_configured(settings.fast_model)
    return configured or settings.local_model.background


def numbered(lines: Sequence[str], first: int = 1) -> str:
    return "\n".join(f"{number}. {line}" for number, line in enumerate(lines, first))
