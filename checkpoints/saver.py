"""LangGraph's SQLite saver, usable from any thread and any event loop."""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, Self

from filelock import FileLock
from langgraph.checkpoint.sqlite import SqliteSaver

log = logging.getLogger(__name__)


class Saver(SqliteSaver):
    @classmethod
    def open(cls, path: Path) -> Self:
        with FileLock(f"{path}.lock"):
            try:
                return cls._connect(path)
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError as error:
                # Nothing is lost: a thread's state can be derived from the record.
                log.warning("%s was damaged (%s), and is started anew.", path, error)
                for suffix in ("", "-wal", "-shm"):
                    Path(f"{path}{suffix}").unlink(missing_ok=True)
                return cls._connect(path)

    @classmethod
    def _connect(cls, path: Path) -> Self:
        path.touch(mode=0o600)
        connection = sqlite3.connect(path, check_same_thread=False, timeout=60)
        try:
            connection.executescript(
                "PRAGMA secure_delete=1; PRAGMA synchronous=NORMAL;"
                "PRAGMA journal_size_limit=1000000;"
            )
            saver = cls(connection)
            saver.setup()
        except BaseException:
            connection.close()
            raise
        return saver

    def delete_threads_starting(self, prefix: str) -> None:
        """Delete them, and leave no trace of them in the file or its write-ahead log."""
        with self.cursor() as cursor:
            cursor.execute("DELETE FROM checkpoints WHERE thread_id GLOB ?", (f"{prefix}*",))
            cursor.execute("DELETE FROM writes WHERE thread_id GLOB ?", (f"{prefix}*",))
        with self.cursor(transaction=False) as cursor:
            cursor.execute("VACUUM")
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self.lock:
            self.conn.close()

    # A step's checkpoint is a few kilobytes and does not wait for the disk, so writing it takes
    # less time than handing it to another thread would.

    async def aget_tuple(self, *args: Any, **kwargs: Any) -> Any:
        return self.get_tuple(*args, **kwargs)

    async def aput(self, *args: Any, **kwargs: Any) -> Any:
        return self.put(*args, **kwargs)

    async def aput_writes(self, *args: Any, **kwargs: Any) -> None:
        self.put_writes(*args, **kwargs)

    async def alist(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        for checkpoint in await asyncio.to_thread(lambda: [*self.list(*args, **kwargs)]):
            yield checkpoint

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)
