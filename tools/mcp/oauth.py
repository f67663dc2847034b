"""OAuth sign-in to an MCP server. The SDK registers, exchanges, stores and refreshes the tokens."""

import asyncio
import contextvars
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from mcp.client.oauth import (
    Challenge,
    FileOAuthStore,
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
)

from ...config.errors import InputError, SettingsError, one_line
from ...config.sections import McpServer
from .last_seen import SignInDemand

SIGN_IN_SECONDS = 600

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_OWNER = "owner"
_REQUEST_SECONDS = 10
_PAGE = (
    "HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\n"
    "X-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n{text}\n"
)


class WrongAddress(InputError):
    """What was pasted is not where this sign-in ended. The sign-in goes on."""


def auth_for(settings: McpServer, folder: Path, *, to_sign_in: bool = False) -> UserAuth | None:
    """What adds the owner's token to a server's requests. None if it is reached another way."""
    if not settings.may_sign_in:
        return None
    assert settings.url
    url = expand_variables(settings.url.get_secret_value())
    if urlsplit(url).username:
        return None
    client = None
    if settings.client_id and settings.issuer:
        hidden = settings.client_secret
        secret = expand_variables(hidden.get_secret_value()) if hidden else None
        client_id = expand_variables(settings.client_id)
        client = RegisteredClient(issuer=settings.issuer, client_id=client_id, client_secret=secret)
    chosen = ServerSettings(client=client, issuer=settings.issuer, scopes=settings.scopes)
    # Until the first sign-in there is no file, and a server that needs none must not make one.
    is_stored = to_sign_in or folder.exists()
    store = FileOAuthStore(folder, encryption_key=None) if is_stored else InMemoryOAuthStore()
    app = OAuthApp("Everthread", store=store, server_settings={url: chosen})
    return app.auth(url, user_id=_OWNER)


class SignIn:
    """One sign-in under way. It ends when the browser comes back to a loopback port, or when the
    owner pastes the address at which a browser on another machine ended."""

    def __init__(self, name: str, auth: UserAuth) -> None:
        self._name, self._auth = name, auth
        self._state = ""
        self._listener: asyncio.Server | None = None
        self.outcome: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        """What went wrong, or None once the tokens are stored."""

    async def start(self, port: int | None, refusal: SignInDemand | None) -> str:
        """The address that the owner must open."""
        try:
            self._listener = await asyncio.start_server(self._answer, "127.0.0.1", port or 0)
        except OSError as error:
            raise InputError(f"Port {port} cannot be used to sign in: {error.strerror}.") from None
        port = self._listener.sockets[0].getsockname()[1]
        challenge = refusal and Challenge(
            server_url=self._auth.server_url, params=refusal.challenge
        )
        try:
            with explained(f"The sign-in to {self._name} could not start"):
                request = await self._auth.start_authorization(
                    challenge,
                    session_id=_OWNER,
                    redirect_uri=f"http://127.0.0.1:{port}/{{issuer_hash}}/callback",
                )
        except BaseException:
            self.end("It could not start.")
            raise
        self._state = request.state
        late = (
            f"The sign-in to {self._name} took over {SIGN_IN_SECONDS // 60} minutes. Start again."
        )
        loop = asyncio.get_running_loop()
        loop.call_later(SIGN_IN_SECONDS, self.end, late, context=contextvars.Context())
        return request.url

    async def finish(self, address: str) -> None:
        if not self._is_ours(address):
            raise WrongAddress(
                "That is not the address at which this sign-in ended. Copy all of it from the "
                "browser: it starts with http://127.0.0.1 and holds `state=`."
            )
        try:
            with explained(f"The sign-in to {self._name} failed"):
                await self._auth.finish_authorization(address.strip(), session_id=_OWNER)
        except InputError as error:
            self.end(str(error))
        else:
            self.end(None)

    def end(self, problem: str | None) -> None:
        if self._listener:
            self._listener.close()
        if not self.outcome.done():
            self.outcome.set_result(problem)

    def _is_ours(self, address: str) -> bool:
        return parse_qs(address.strip().partition("?")[2]).get("state") == [self._state]

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, asyncio.LimitOverrunError, IndexError):
            async with asyncio.timeout(_REQUEST_SECONDS):
                head = await reader.readuntil(b"\r\n\r\n")
            target = head.decode("latin-1").split(" ")[1]
            status, text = "404 Not Found", "Not found."
            if self._is_ours(target):
                await self.finish(f"http://127.0.0.1{target}")
                done = f"Everthread is signed in to {self._name}. You can close this tab."
                status, text = "200 OK", self.outcome.result() or done
            writer.write(_PAGE.format(status=status, text=text).encode())
        writer.close()


@contextmanager
def explained(what_failed: str) -> Iterator[None]:
    """Turns the SDK's errors into one line for the owner."""
    try:
        yield
    except PreRegistrationRequiredError as error:
        raise InputError(
            f"{what_failed}: {error.issuer} takes only programs that you have registered with it. "
            f"Register one with the redirect address {error.redirect_uri}, then set the server's "
            "client_id, its client_secret if you are given one, "
            f'issuer = "{error.issuer}" and callback_port = {urlsplit(error.redirect_uri).port}.'
        ) from None
    except OAuthError as error:
        said = "access was refused" if error.reason == "access_denied" else one_line(error, 300)
        raise InputError(f"{what_failed}: {said.rstrip('.')}.") from None


def expand_variables(text: str) -> str:
    """Fills in `${NAME}` and `${NAME:-default}` in a server's settings."""

    def value_of(match: re.Match[str]) -> str:
        if (value := os.environ.get(match[1], match[2])) is None:
            raise SettingsError(f"the variable {match[1]} is not set")
        return value

    return _VARIABLE.sub(value_of, text)
