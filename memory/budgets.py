"""How the model's context is shared out."""

from dataclasses import dataclass
from typing import Self

from ..config.settings import Settings

_RULES = 450
_CORE_TOOLS = 1_500
_LEAST_PROMPT_FOR_TOOLS = 3_000
_USUAL_RECALL = 1_200
_SECTIONS = 4_000
_PERSONALITIES = 6_000
_TOOL_RESULTS = 12_000
_NEWEST = 24_000


@dataclass(frozen=True)
class Budgets:
    """The tokens for each part of the prompt: the settings, scaled down together to fit."""

    prompt: int
    window: int
    recent: int
    observe_every: int
    reflect_after: int
    recall: int
    personalities: int
    tool_results: int
    tools: int
    """For the tools' schemas. It holds the core at least, or is 0 and there are no tools."""
    sections: int
    """For the profile, the shelf's index and the list of skills."""
    spare: int
    """What the context has left when all of these are full."""

    @classmethod
    def of(cls, settings: Settings, context_tokens: int) -> Self:
        memory = settings.memory
        prompt = context_tokens - min(context_tokens // 5, 8_000)  # The rest is for the reply.
        sections = min(_SECTIONS, prompt // 20)
        tools = max(min(settings.tools.budget_tokens, prompt // 5), _CORE_TOOLS)
        if prompt < _LEAST_PROMPT_FOR_TOOLS:
            tools = 0
        room = max(prompt - _RULES - sections - tools, prompt // 3)
        # Only a question that needs wide cover fills it, so a small context spares no more for it.
        recall = min(settings.recall.budget_tokens, room // 4, max(room // 8, _USUAL_RECALL))
        personalities = min(_PERSONALITIES, room // 8)
        tool_results = min(_TOOL_RESULTS, room // 6)
        wanted = memory.compress_after_tokens + _log_ceiling(memory.reflect_after_tokens)
        left = room - recall - personalities - tool_results
        scale = min(1.0, left / wanted)
        window = max(int(memory.compress_after_tokens * scale), 1)
        recent = int(memory.recent_tokens * scale)
        recent = recent if recent < window else window // 4
        return cls(
            prompt=prompt,
            window=window,
            recent=recent,
            # Any later, and no observations would be ready when the window is full.
            observe_every=max(
                1, min(int(memory.observe_every_tokens * scale), (window - recent) // 2)
            ),
            reflect_after=int(memory.reflect_after_tokens * scale),
            recall=recall,
            personalities=personalities,
            tool_results=tool_results,
            tools=tools,
            sections=sections,
            spare=max(left - wanted, 0),
        )

    @property
    def message(self) -> int:
        """The most tokens of one message. A longer one is shown as an excerpt."""
        return max(self.window * 3 // 4, 100)

    @property
    def newest(self) -> int:
        """The most tokens of the message being answered, which is paid for in one turn only."""
        return max(self.message, min(self.message + self.spare, _NEWEST))

    @property
    def log(self) -> int:
        """The most tokens of the log, which it reaches only while the reflector is behind."""
        return _log_ceiling(self.reflect_after)


def _log_ceiling(reflect_after: int) -> int:
    return reflect_after * 5 // 4
