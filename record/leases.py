"""Locks that hold across processes, and lapse when their holder dies or stands still."""

import asyncio
import contextvars
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from sqlalchemy import ColumnElement, Float, bindparam

from ..config.errors import StorageError
from .database import Record, upsert
from .fencing import Fence, LeaseLost, fenced, renew
from .schema import leases

LEASE_SECONDS = 12.0


def is_running(until: ColumnElement[Any]) -> ColumnElement[bool]:
    """Whether a term holds at the parameter `now`. One far ahead was set by a wrong clock."""
    now = bindparam("now", type_=Float)
    return until.between(now, now + 10 * LEASE_SECONDS)


_TAKE = upsert(
    leases,
    lambda new: new.on_conflict_do_update(
        index_elements=[leases.c.name],
        set_={"holder": new.excluded.holder, "until": new.excluded.until},
        where=(leases.c.holder == new.excluded.holder) | ~is_running(leases.c.until),
    ).returning(leases.c.name),
)
_RELEASE = leases.delete().where(
    leases.c.name == bindparam("name"), leases.c.holder == bindparam("holder")
)


class Lease:
    def __init__(self, record: Record, name: str) -> None:
        self._record = record
        self._fence = Fence(record, name, secrets.token_hex(8), LEASE_SECONDS)
        self._key = {"name": name, "holder": self._fence.token}

    def take(self) -> bool:
        """Try to take it. False if someone else holds it."""
        with self._record.write(durable=False) as db:
            now = time.time()
            values = {**self._key, "until": now + LEASE_SECONDS, "now": now}
            return db.execute(_TAKE(db), values).first() is not None

    def release(self) -> None:
        # Unfenced, since a holder that has lost one lease still gives back its others.
        contextvars.Context().run(self._release)

    @asynccontextmanager
    async def held(self, *, wait: bool = True) -> AsyncIterator[bool]:
        """Hold the lease for the block. Yields False if it is taken and `wait` is off.

        Once it is lost the block's writes are refused, and the block ends with `LeaseLost`.
        """
        while not await asyncio.to_thread(self.take):
            if not wait:
                yield False
                return
            await asyncio.sleep(0.05)
        term = asyncio.timeout(None)
        try:
            async with term:
                renewing = asyncio.create_task(self._keep(term), context=contextvars.Context())
                try:
                    with fenced(self._fence):
                        yield True
                finally:
                    renewing.cancel()
        except TimeoutError:
            if term.expired():
                raise LeaseLost from None
            raise
        finally:
            with suppress(StorageError):  # It lapses by itself.
                await asyncio.to_thread(self.release)

    async def _keep(self, term: asyncio.Timeout) -> None:
        """Renew the lease until it is lost, and then cut off whatever the holder waits for."""
        is_ours = True
        while is_ours:
            await asyncio.sleep(LEASE_SECONDS / 4)
            with suppress(StorageError):  # A database that is away for a moment ends no turn.
                is_ours = await asyncio.to_thread(self._renew)
        term.reschedule(0)

    def _renew(self) -> bool:
        with self._record.write(durable=False) as db:
            return renew(db, self._fence)

    def _release(self) -> None:
        with self._record.write(durable=False) as db:
            if db.execute(_RELEASE, self._key).rowcount:
                self._fence.is_released = True
