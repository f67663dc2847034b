"""Every paid request is made inside a meter's `spending` block, which may refuse it."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from .chat import Usage


@dataclass
class Charge:
    """The outcome of one `spending` block."""

    usage: Usage | None = None
    """What the request took. A request that leaves it unset has cost nothing."""


class Meter(Protocol):
    """Reserves a request's estimate from a budget, and records what it cost."""

    def spending(self, purpose: str, estimate: Usage) -> AbstractAsyncContextManager[Charge]: ...
