"""LangGraph's SQLite saver, usable from any thread and any event loop."""

import logging
import sqlite3
from pathlib import Path
from typing import Any, Self

from filelock import FileLock
from langgraph.checkpoint.sqlite import SqliteSaver

from .saver import ThreadedSaver

log = logging.getLogger(__name__)


class SqliteCheckpointer(ThreadedSaver, SqliteSaver):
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
        """Delete the threads with this prefix, and every trace of them in the file and its log."""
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
