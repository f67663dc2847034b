"""The connection to Neo4j. It fails within seconds, and then at once for a while."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, LiteralString, Protocol

from ...config.errors import StorageError, one_line
from ...config.graph import Neo4jSettings

if TYPE_CHECKING:
    from neo4j import Driver, Session

CONNECT_SECONDS = 2.0
IDLE_SECONDS = 0.2
RETRY_SECONDS = 15.0
_READ_SECONDS = 5.0
_WRITE_SECONDS = 60.0


class Neo4jDown(StorageError):
    """Neo4j cannot be reached, or it refused a query."""


class Cypher(Protocol):
    def __call__(self, query: LiteralString, /, **parameters: Any) -> list[list[Any]]: ...


class Bolt:
    def __init__(self, settings: Neo4jSettings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._driver: Driver | None = None
        self._failure = (0.0, "")

    @property
    def is_down(self) -> bool:
        return time.monotonic() < self._failure[0]

    def run(self, query: LiteralString, /, **parameters: Any) -> list[list[Any]]:
        """One statement, in a transaction of its own."""
        from neo4j import Query

        with self._session() as session:
            return session.run(Query(query, timeout=_READ_SECONDS), parameters).values()

    @contextmanager
    def transaction(self) -> Iterator[Cypher]:
        with self._session() as session, session.begin_transaction(timeout=_WRITE_SECONDS) as tx:
            yield lambda query, /, **parameters: tx.run(query, parameters).values()

    def close(self) -> None:
        with self._lock:
            if self._driver:
                self._driver.close()
            self._driver = None

    @contextmanager
    def _session(self) -> Iterator["Session"]:
        from neo4j.exceptions import AuthError, DriverError, Neo4jError

        if self.is_down:
            raise Neo4jDown(self._failure[1])
        try:
            with self._connect().session(database=self._settings.database) as session:
                yield session
        except (DriverError, Neo4jError, OSError, ValueError) as error:
            refused = isinstance(error, AuthError)
            cause = "it refused the user or password" if refused else one_line(error, 160)
            message = f"Neo4j at {self._settings.uri} cannot be used: {cause.rstrip('.')}."
            self._failure = (time.monotonic() + RETRY_SECONDS, message)
            raise Neo4jDown(message) from error

    def _connect(self) -> "Driver":
        from neo4j import GraphDatabase

        settings, password = self._settings, self._settings.password
        with self._lock:
            self._driver = self._driver or GraphDatabase.driver(
                settings.uri or "",
                auth=(settings.user, password.get_secret_value()) if password else None,
                connection_timeout=CONNECT_SECONDS,
                connection_acquisition_timeout=CONNECT_SECONDS,
                # An idle connection is tested first, or a frozen server would hold up a turn.
                liveness_check_timeout=IDLE_SECONDS,
                notifications_min_severity="OFF",
                telemetry_disabled=True,
            )
            return self._driver
