"""Keeps one MCP server connected, in a task of its own, so that its faults stay its own."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...config.errors import InputError
from ...config.outside import McpServer
from .offers import Offer, offers_of

if TYPE_CHECKING:
    from anyio import CancelScope
    from mcp import Client
    from mcp.types import CallToolResult

    from .transport import Transport

log = logging.getLogger(__name__)

START_SECONDS = 60
RETRY_SECONDS = 30
_LONGEST_RETRY_SECONDS = 900


class Connection:
    def __init__(
        self,
        name: str,
        settings: McpServer,
        remembered: list[Offer] | None,
        remember: Callable[[list[Offer]], None],
    ) -> None:
        self.name, self.settings = name, settings
        self.offers = remembered
        """Its tools as last seen. None if it has never been tried."""
        self.problem: str | None = None
        self._remember = remember
        self._client: Client | None = None
        self._transport: Transport | None = None
        self._task: asyncio.Task[None] | None = None
        self._scope: CancelScope | None = None
        self._asked, self._settled = asyncio.Event(), asyncio.Event()
        self._failures, self._retry_at, self._is_closed = 0, 0.0, False

    def refresh(self) -> None:
        """Have it connect, or list its tools again. This does not wait."""
        if self._client:
            self._settled.clear()
            self._asked.set()
        elif (self._task is None or self._task.done()) and time.monotonic() >= self._retry_at:
            self._settled.clear()
            self._task = asyncio.create_task(self._keep(), context=contextvars.Context())

    async def refreshed(self) -> None:
        self.refresh()
        await self._settled.wait()

    def learn(self, offers: list[Offer]) -> None:
        if offers != self.offers:
            self.offers = offers
            self._remember(offers)

    async def call(self, offer: Offer, arguments: dict[str, Any]) -> "CallToolResult":
        # Listing first finds a server that died while idle, when nothing has yet been sent to it.
        await self.refreshed()
        client, transport = self._client, self._transport
        if not (client and transport):
            raise InputError(f"The MCP server {self.name} is down: {self.problem}")
        if (offer.name, offer.read_only) not in ((o.name, o.read_only) for o in self.offers or ()):
            raise InputError(f"The MCP server {self.name} has changed or withdrawn this tool.")
        try:
            async with asyncio.timeout(self.settings.timeout_seconds):
                return await client.call_tool(offer.name, arguments)
        except Exception as error:  # noqa: BLE001
            doubt = "" if offer.read_only else " The call may still have taken effect."
            problem = transport.explain(error)
            raise InputError(f"The MCP server {self.name} failed: {problem}{doubt}") from None
        finally:
            self.refresh()  # A call may change the list of tools.

    async def close(self) -> None:
        self._is_closed, self._retry_at = True, float("inf")
        if self._scope:
            self._scope.cancel()
        if self._task:
            await asyncio.wait([self._task])

    async def _keep(self) -> None:
        try:
            while await self._hold():
                pass
        finally:
            self._settled.set()

    async def _hold(self) -> bool:
        """Until it is lost. True if it had been working, and so is worth connecting to at once."""
        transport = await asyncio.to_thread(_transport_of, self.settings)
        import anyio

        if self._is_closed:
            return False
        failure: Exception = TimeoutError()
        worked = False
        try:
            # Unlike asyncio's cancellation, anyio's lets the SDK end the server's process.
            with anyio.move_on_after(START_SECONDS) as self._scope:
                async with transport.connected() as client:
                    while True:
                        self._asked.clear()
                        self.learn(await offers_of(client, self.settings.tools))
                        self._client, self._transport, worked = client, transport, True
                        self.problem, self._failures = None, 0
                        self._scope.deadline = float("inf")
                        self._settled.set()
                        await self._asked.wait()
                        self._scope.deadline = anyio.current_time() + START_SECONDS
        except Exception as error:  # noqa: BLE001
            failure = error
        self._client = None
        if self._is_closed or worked:
            # If nobody is waiting, the next turn connects again: a server may crash in a loop.
            return not (self._is_closed or self._settled.is_set())
        self._note(transport.explain(failure))
        return False

    def _note(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("The MCP server %s is down. See `everthread mcp-servers`.", self.name)
        wait = min(RETRY_SECONDS * 2 ** min(self._failures, 10), _LONGEST_RETRY_SECONDS)
        self.problem, self._retry_at = problem, time.monotonic() + wait
        self._failures += 1
        self.learn(self.offers or [])


def _transport_of(settings: McpServer) -> "Transport":
    """The SDK takes a second to import, which the event loop must not wait for."""
    from .transport import Transport

    return Transport(settings)
