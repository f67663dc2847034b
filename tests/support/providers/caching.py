"""Prompt caches as Anthropic and OpenAI document them, and what a request then costs."""

import hashlib
import json
from dataclasses import dataclass, field
from itertools import accumulate

SECONDS = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43_200}
WRITE_FACTOR = {"5m": 1.25, "30m": 1.25, "1h": 2.0, "12h": 2.0}
INPUT_PRICE, READ_PRICE, OUTPUT_PRICE = 2.0, 0.10, 10.0
"""Dollars for a million tokens: the prices of both Claude Sonnet 5.6 and GPT-6.2 Sol."""

SHORTEST_PREFIX = 1024
IMAGE_TOKENS = 1000
MARKERS = ("cache_control", "prompt_cache_breakpoint")


def tokens_in(text):
    """Four bytes a token, since no provider's tokenizer is at hand."""
    return (len(text.encode("utf-8", "replace")) + 3) // 4


def digest(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


@dataclass
class Block:
    """A piece of the prompt after which a cached prefix can end."""

    identity: str
    tokens: int
    lifetime: str | None = None  # set where the request marks a breakpoint

    @classmethod
    def of(cls, role, part, lifetime=None):
        part = {name: value for name, value in part.items() if name not in MARKERS}
        if "image" in part.get("type", ""):
            tokens = IMAGE_TOKENS
        elif isinstance(part.get("text"), str):
            tokens = tokens_in(part["text"])
        else:
            tokens = tokens_in(json.dumps(part, ensure_ascii=False))
        # Not sorted: a tool whose keys change their order is another prompt.
        body = part["text"] if "text" in part else json.dumps(part)
        return cls(digest(role, body), tokens, lifetime)


@dataclass
class Usage:
    """The tokens of one request, by how they are billed."""

    fresh: int = 0
    read: int = 0
    written: dict = field(default_factory=dict)  # by lifetime
    output: int = 0

    @property
    def input(self):
        return self.fresh + self.read + sum(self.written.values())

    @property
    def input_dollars(self):
        writes = sum(WRITE_FACTOR[lifetime] * n for lifetime, n in self.written.items())
        return ((self.fresh + writes) * INPUT_PRICE + self.read * READ_PRICE) / 1e6

    @property
    def dollars(self):
        return self.input_dollars + self.output * OUTPUT_PRICE / 1e6


class PromptCache:
    """Prefixes that were written at a breakpoint. Reading one renews its lifetime for free."""

    def __init__(self):
        self.entries = {}  # prefix: (last use, lifetime in seconds)

    def bill_as_anthropic(self, model, blocks, now):
        """Each marker is written, and finds an entry at most 20 blocks back, itself included."""
        writes = _breakpoints(blocks)
        reads = {at for marker in writes for at in range(max(0, marker - 19), marker + 1)}
        return self._bill(model, blocks, reads, writes, now)

    def bill_as_openai(self, model, blocks, now, options):
        """The last four breakpoints are written and the last 80 are read.

        Unless the mode is explicit, the prompt's end is one, and so were earlier prompts' ends.
        """
        marked = _breakpoints(blocks)
        reads = set(list(marked)[-80:])
        if options.get("mode") != "explicit":
            marked.setdefault(len(blocks) - 1, options.get("ttl", "30m"))
            reads |= set(range(len(blocks))[-80:])
        return self._bill(model, blocks, reads, dict(list(marked.items())[-4:]), now)

    def _bill(self, model, blocks, reads, writes, now):
        prefixes = list(accumulate((each.identity for each in blocks), digest, initial=model))[1:]
        sizes = list(accumulate(each.tokens for each in blocks))
        self.entries = {key: at for key, at in self.entries.items() if now < sum(at)}
        hits = [at for at in reads if prefixes[at] in self.entries]
        for at in hits:
            self.entries[prefixes[at]] = (now, self.entries[prefixes[at]][1])
        usage = Usage(read=sizes[max(hits)] if hits else 0)
        paid = usage.read
        for at, lifetime in writes.items():
            if sizes[at] >= SHORTEST_PREFIX and sizes[at] > paid:
                self.entries[prefixes[at]] = (now, SECONDS[lifetime])
                usage.written[lifetime] = usage.written.get(lifetime, 0) + sizes[at] - paid
                paid = sizes[at]
        usage.fresh = sizes[-1] - paid
        return usage


def _breakpoints(blocks):
    return {at: block.lifetime for at, block in enumerate(blocks) if block.lifetime}
