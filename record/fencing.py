"""Fencing: code that runs under a lease writes to the record only while it still holds that."""

import contextvars
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam

from ..config.errors import EverthreadError
from .schema import leases

_RENEW = leases.update().where(
    leases.c.name == bindparam("lease"), leases.c.holder == bindparam("token")
)


class LeaseLost(EverthreadError):
    """The holder stood still for longer than its lease, and another has taken over."""

    def __init__(self, message: str = "Another process has taken this work over.") -> None:
        super().__init__(message)


@dataclass
class Fence:
    """One holder's claim to a lease."""

    record: object
    name: str
    token: str
    seconds: float
    is_released: bool = False
    """Whether it was held to the end. Work that it left behind is then free of it."""


_FENCES = contextvars.ContextVar[tuple[Fence, ...]]("fences", default=())


@contextmanager
def fenced(fence: Fence) -> Iterator[None]:
    """Put the block behind the fence, with the tasks and `to_thread` calls that it starts."""
    before = _FENCES.set((*_FENCES.get(), fence))
    try:
        yield
    finally:
        _FENCES.reset(before)


def fenced_context() -> contextvars.Context:
    """A context that holds the caller's fences and nothing else."""
    context = contextvars.Context()
    context.run(_FENCES.set, _FENCES.get())
    return context


def check_fences(record: object, db: Connection) -> None:
    """Renew the caller's leases in this write transaction, or raise `LeaseLost`."""
    for fence in _FENCES.get():
        if fence.record is record and not fence.is_released and not renew(db, fence):
            raise LeaseLost


def renew(db: Connection, fence: Fence) -> bool:
    """Extend the lease. False if anyone else has held it since; one that merely ran out goes on."""
    values = {"lease": fence.name, "token": fence.token, "until": time.time() + fence.seconds}
    return bool(db.execute(_RENEW, values).rowcount)
