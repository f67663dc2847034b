"""Reaches an MCP server through the official SDK, and explains why it could not."""

import logging
import os
import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import IO, Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.oauth import AuthorizationRequiredError
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import SecretStr

from ...config.errors import one_line
from ...config.paths import user_path
from ...config.sections import McpServer
from .last_seen import EXPIRED, SignInDemand
from .oauth import auth_for, expand_variables
from .tool_list import ToolLister

_SHORTEST_SECRET = 8
_EVENT_BYTES = 30_000_000

# The SDK logs a traceback for each stray line that a server prints.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Transport:
    def __init__(self, settings: McpServer, tokens: Path) -> None:
        self._settings, self._tokens = settings, tokens
        self.lister = ToolLister(settings.tools)
        self._secrets: set[str] = set()
        self._last_error_line = ""
        self._status = 0

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Client]:
        async with AsyncExitStack() as stack:
            streams = await self._over_http(stack) if self._settings.url else self._as_child(stack)
            client = Client(
                streams, cache=None, validate_tool_results=False, middleware=[self.lister.screen]
            )
            yield await stack.enter_async_context(client)

    def refusal_in(self, error: BaseException) -> SignInDemand | None:
        """The server's demand for a sign-in, if that is what the error is."""
        if isinstance(first := _first_of(error), AuthorizationRequiredError):
            return SignInDemand(first.challenge.params) if first.challenge else EXPIRED
        return None

    def explain(self, error: BaseException) -> str:
        error = _first_of(error)
        said = "it did not answer in time" if isinstance(error, TimeoutError) else str(error)
        if self._status in (401, 403):
            said = f"it answered {self._status}, so check its headers"
        if self._last_error_line:
            said = f"{said.rstrip('.')}. It printed: {self._last_error_line}"
        for secret in sorted(self._secrets, key=len, reverse=True):
            said = said.replace(secret, "…")
        return one_line(said or type(error).__name__, 400).rstrip(".") + "."

    def _as_child(self, stack: AsyncExitStack) -> Any:
        """The SDK passes on only PATH, HOME and the like, so the server gets none of our keys."""
        chosen = self._settings
        command = expand_variables(chosen.command or "")
        parameters = StdioServerParameters(
            command=str(user_path(command)) if command.startswith("~") else command,
            args=[self._revealed(each) for each in chosen.args],
            env={name: self._revealed(value) for name, value in chosen.env.items()},
            cwd=chosen.cwd and user_path(expand_variables(chosen.cwd)),
        )
        errors: Any = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        stack.callback(self._keep_last_error_line, errors)
        return stdio_client(parameters, errors)

    async def _over_http(self, stack: AsyncExitStack) -> Any:
        assert self._settings.url
        url = self._revealed(self._settings.url)
        headers = {name: self._revealed(value) for name, value in self._settings.headers.items()}
        auth = auth_for(self._settings, self._tokens)
        if self._settings.type == "sse":
            return sse_client(url, headers, auth=auth)
        http = httpx2.AsyncClient(
            headers=headers,
            auth=auth,
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [self._keep_status]},
        )
        await stack.enter_async_context(http)
        return streamable_http_client(url, http_client=http, max_sse_event_size=_EVENT_BYTES)

    def _revealed(self, secret: SecretStr) -> str:
        value = expand_variables(secret.get_secret_value())
        pieces = (value, *re.split(r"[\s=&@]", value))
        self._secrets.update(each for each in pieces if len(each) >= _SHORTEST_SECRET)
        return value

    def _keep_last_error_line(self, errors: IO[bytes]) -> None:
        errors.seek(max(errors.seek(0, os.SEEK_END) - 10_000, 0))
        self._last_error_line = errors.read().decode("utf-8", "replace").strip().rpartition("\n")[2]

    async def _keep_status(self, response: httpx2.Response) -> None:
        self._status = response.status_code


def _first_of(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
