"""Every paid request is made inside a meter's `spending` block, which may refuse it."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Protocol

from .chat import Usage


@dataclass
class Charge:
    usage: Usage | None = None
    """What the request took. A request that leaves it unset has cost nothing."""


class Meter(Protocol):
    def spending(self, purpose: str, estimate: Usage) -> AbstractAsyncContextManager[Charge]: ...


class Unmetered:
    """For a model that is used outside any agent, such as a benchmark's judge."""

    @asynccontextmanager
    async def spending(self, purpose: str, estimate: Usage) -> AsyncIterator[Charge]:
        yield Charge()
