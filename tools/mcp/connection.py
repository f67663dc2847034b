"""Keeps one MCP server connected, in a task of its own, so that its faults stay its own."""

import asyncio
import contextvars
import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...config.errors import InputError
from ...config.sections import McpServer
from .last_seen import LastSeen, LastSeenFile, SignInDemand, sign_in_advice
from .tool_list import ServerTool

if TYPE_CHECKING:
    from anyio import CancelScope
    from mcp import Client
    from mcp.types import CallToolResult

    from .transport import Transport

log = logging.getLogger(__name__)

START_SECONDS = 60
RETRY_SECONDS = 30
_LONGEST_RETRY_SECONDS = 900


class McpConnection:
    def __init__(self, name: str, settings: McpServer, file: LastSeenFile, tokens: Path) -> None:
        self.name, self.settings = name, settings
        self.seen = file.read()
        """None if it has never been tried."""
        self.problem: str | None = None
        self._file, self._tokens = file, tokens
        self._client: Client | None = None
        self._transport: Transport | None = None
        self._task: asyncio.Task[None] | None = None
        self._scope: CancelScope | None = None
        self._asked, self._answered = asyncio.Event(), asyncio.Event()
        self._failures, self._retry_at, self._is_closed = 0, 0.0, False

    @property
    def offers(self) -> list[ServerTool]:
        return self.seen.offers if self.seen else []

    def refresh(self) -> None:
        """Have it connect, or list its tools again. This does not wait."""
        # The owner may have signed in through another process.
        if self.seen and self.seen.refusal and (stored := self._file.read()) and not stored.refusal:
            self.seen, self._retry_at = stored, 0
        is_idle = self._task is None or self._task.done()
        if self._client:
            self._answered.clear()
            self._asked.set()
        elif is_idle and not self._is_closed and time.monotonic() >= self._retry_at:
            self._answered.clear()
            self._task = asyncio.create_task(self._run(), context=contextvars.Context())

    async def refreshed(self) -> None:
        self.refresh()
        await self._answered.wait()

    async def retry_now(self) -> None:
        """Connect at once, however often it has failed."""
        self._retry_at = 0
        await self.refreshed()

    def update(self, seen: LastSeen) -> None:
        if seen == self.seen or self._is_closed:
            return
        for tool in seen.left_out.keys() - (self.seen or LastSeen()).left_out.keys():
            why = seen.left_out[tool]
            log.warning("The tool %s of %s is left out, because %s.", tool, self.name, why)
        self.seen = seen
        self._file.write(seen)

    def forget(self) -> None:
        """Forget its tools and its refusal, here and for other processes."""
        self.seen = None
        self._file.write(LastSeen())

    async def call(self, tool: ServerTool, arguments: dict[str, Any]) -> "CallToolResult":
        # Listing first finds a server that died while idle, when nothing has yet been sent to it.
        await self.refreshed()
        client, transport = self._client, self._transport
        if not (client and transport):
            raise InputError(f"The MCP server {self.name} cannot be used: {self.problem}")
        if (tool.name, tool.read_only) not in ((o.name, o.read_only) for o in self.offers):
            raise InputError(f"The MCP server {self.name} has changed or withdrawn this tool.")
        try:
            async with asyncio.timeout(self.settings.timeout_seconds):
                return await client.call_tool(tool.name, arguments)
        except Exception as error:  # noqa: BLE001
            if refusal := transport.refusal_in(error):
                refusal = replace(refusal, of_a_call=True)
                self.update(replace(self.seen or LastSeen(), refusal=refusal))
                advice = sign_in_advice(self.name, refusal)
                raise InputError(f"The MCP server {self.name} refused: {advice}") from None
            doubt = "" if tool.read_only else " The call may still have taken effect."
            problem = transport.explain(error)
            raise InputError(f"The MCP server {self.name} failed: {problem}{doubt}") from None
        finally:
            self.refresh()  # A call may change the list of tools.

    async def close(self) -> None:
        self._is_closed = True
        if self._scope:
            self._scope.cancel()
        if self._task:
            await asyncio.wait([self._task])

    async def _run(self) -> None:
        try:
            while await self._connect_and_serve():
                pass
        finally:
            self._answered.set()

    async def _connect_and_serve(self) -> bool:
        """Stay connected until the server is lost. True if it is worth connecting again at once."""
        transport = await asyncio.to_thread(_transport_of, self.settings, self._tokens)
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
                        self._note_tools(*await transport.lister.read(client))
                        self._client, self._transport, worked = client, transport, True
                        self.problem, self._failures = None, 0
                        self._scope.deadline = float("inf")
                        self._answered.set()
                        await self._asked.wait()
                        self._scope.deadline = anyio.current_time() + START_SECONDS
        except Exception as error:  # noqa: BLE001
            failure = error
        self._client = None
        if self._is_closed or worked:
            # If nobody is waiting, the next turn connects again: a server may crash in a loop.
            return not (self._is_closed or self._answered.is_set())
        self._note_failure(transport.explain(failure), transport.refusal_in(failure))
        return False

    def _note_tools(self, offers: list[ServerTool], left_out: dict[str, str]) -> None:
        refusal = self.seen and self.seen.refusal
        self.update(LastSeen(offers, left_out, refusal if refusal and refusal.of_a_call else None))

    def _note_failure(self, problem: str, refusal: SignInDemand | None) -> None:
        if refusal:
            problem = sign_in_advice(self.name, refusal)
        if problem != self.problem:
            state = "needs a sign-in" if refusal else "is down"
            log.warning("The MCP server %s %s. See `everthread mcp-servers`.", self.name, state)
        wait = min(RETRY_SECONDS * 2 ** min(self._failures, 10), _LONGEST_RETRY_SECONDS)
        self.problem, self._retry_at = problem, time.monotonic() + wait
        self._failures += 1
        self.update(replace(self.seen or LastSeen(), refusal=refusal))


def _transport_of(settings: McpServer, tokens: Path) -> "Transport":
    """Run in a thread, since the SDK takes a second to import."""
    from .transport import Transport

    return Transport(settings, tokens)
