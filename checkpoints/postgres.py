"""LangGraph's PostgreSQL saver, usable from any thread and any event loop."""

from typing import Any, Self

from langgraph.checkpoint.postgres import PostgresSaver
from psycopg import Connection
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool

from .saver import ThreadedSaver

_TABLES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
_SETUP_LOCK = 0x45766573
_OPTIONS: Any = {"autocommit": True, "row_factory": dict_row, "connect_timeout": 10}


class PostgresCheckpointer(ThreadedSaver, PostgresSaver):
    @classmethod
    def open(cls, url: str) -> Self:
        connection: Any
        with Connection.connect(url, **_OPTIONS) as connection:
            # Waiting inside a statement would block the index that the holder is building.
            while not connection.execute(
                f"SELECT pg_try_advisory_lock({_SETUP_LOCK}) AS ours"
            ).fetchone()["ours"]:
                connection.execute("SELECT pg_sleep(0.05)")
            cls(connection).setup()
        # A checkpoint that a power cut undoes is made up for by the record's journal.
        options = {**_OPTIONS, "options": "-c synchronous_commit=off"}
        check = ConnectionPool.check_connection
        pool: Any = ConnectionPool(
            url, min_size=1, max_size=2, kwargs=options, check=check, timeout=10, open=True
        )
        return cls(pool)

    def delete_threads_starting(self, prefix: str) -> None:
        with self._cursor() as cursor:
            for table in _TABLES:
                cursor.execute(f"DELETE FROM {table} WHERE starts_with(thread_id, %s)", (prefix,))  # pyright: ignore[reportArgumentType]
                cursor.execute(f"VACUUM (FULL, ANALYZE) {table}")  # pyright: ignore[reportArgumentType]

    def close(self) -> None:
        self.conn.close()
