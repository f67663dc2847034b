"""Locks that hold across processes, and lapse when their holder dies."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from sqlalchemy import bindparam

from ..config.errors import StorageError
from .record.database import Record, upsert
from .record.schema import leases

LEASE_SECONDS = 12.0

_TAKE = upsert(
    leases,
    lambda new: new.on_conflict_do_update(
        index_elements=[leases.c.name],
        set_={"holder": new.excluded.holder, "until": new.excluded.until},
        where=(leases.c.holder == new.excluded.holder) | (leases.c.until < bindparam("now")),
    ).returning(leases.c.name),
)
_RELEASE = leases.delete().where(
    leases.c.name == bindparam("name"), leases.c.holder == bindparam("holder")
)


class Lease:
    def __init__(self, record: Record, name: str) -> None:
        self._record = record
        self._key = {"name": name, "holder": secrets.token_hex(8)}

    def take(self) -> bool:
        """Take or renew the lease. False if someone else holds it."""
        now = time.time()
        with self._record.write(durable=False) as db:
            values = {**self._key, "until": now + LEASE_SECONDS, "now": now}
            return db.execute(_TAKE(db), values).first() is not None

    def release(self) -> None:
        with self._record.write(durable=False) as db:
            db.execute(_RELEASE, self._key)

    @asynccontextmanager
    async def held(self, *, wait: bool = True) -> AsyncIterator[bool]:
        """Hold the lease for the block. Yields False if it is taken and `wait` is off."""
        while not await asyncio.to_thread(self.take):
            if not wait:
                yield False
                return
            await asyncio.sleep(0.05)
        renewing = asyncio.create_task(self._keep_renewing())
        try:
            yield True
        finally:
            renewing.cancel()
            with suppress(StorageError):  # It lapses by itself.
                await asyncio.to_thread(self.release)

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 4)
            with suppress(StorageError):  # A database that is away for a moment ends no turn.
                await asyncio.to_thread(self.take)
