"""The connection to the Bot API: getting updates, and what a failure says of a request's fate."""

import asyncio
import hmac
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import Any, TypeGuard, TypeVar

from aiogram import Bot
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.exceptions import (
    AiogramError,
    TelegramAPIError,
    TelegramNetworkError,
    TelegramNotFound,
    TelegramRetryAfter,
    TelegramServerError,
    TelegramUnauthorizedError,
)
from aiogram.methods import Response, TelegramMethod
from aiohttp import ClientConnectorError, ClientError, ConnectionTimeoutError, web
from aiohttp_socks import ProxyConnectionError, ProxyError, ProxyTimeoutError

from ..agent.messaging.channel import Fate, Json, Receive, backoff
from ..config.errors import EverthreadError, SettingsError, one_line
from ..config.network import proxies_for, tls_context
from ..config.sections import TelegramSettings
from .updates import flatten_rich_messages

log = logging.getLogger(__name__)

T = TypeVar("T")

_GATEWAY_STATUSES = (502, 504)
_PROXY_FAILURES = (ProxyError, ProxyConnectionError, ProxyTimeoutError)
_NEVER_LEFT = (ClientConnectorError, ConnectionTimeoutError, *_PROXY_FAILURES)

FAILURES = (AiogramError, ClientError, OSError, EOFError, *_PROXY_FAILURES)
_POLL_SECONDS, _TEST_SECONDS = 30, 20
_BREATH_SECONDS = 0.2
_WANTED = ["message", "edited_message", "callback_query"]
_SECRET_HEADER = "X-Telegram-Bot-Api-Secret-Token"


class RawUpdates(TelegramMethod[list[dict[str, Any]]]):
    """getUpdates, left unparsed so that one unreadable update does not hold up the rest."""

    __returning__ = list[dict[str, Any]]
    __api_method__ = "getUpdates"

    offset: int | None
    timeout: int
    allowed_updates: list[str]


class _Session(AiohttpSession):
    def __init__(self, proxy: str | None, api: TelegramAPIServer) -> None:
        super().__init__(proxy, api=api)
        # With a proxy, aiogram drops the root certificates that it otherwise brings.
        self._connector_init.setdefault("ssl", tls_context())

    def check_response(
        self, bot: Bot, method: TelegramMethod[Any], status_code: int, content: str
    ) -> Response[Any]:
        if status_code in _GATEWAY_STATUSES:  # The server behind it may have done the work.
            raise TelegramNetworkError(method, f"a gateway answered {status_code}")
        return super().check_response(bot, method, status_code, content)


def connect(settings: TelegramSettings) -> Bot:
    assert settings.token
    if settings.proxy:
        proxy = settings.proxy.get_secret_value().rstrip("/")
    else:
        proxy = next(iter(proxies_for(settings.api_url)), None)
    try:
        session = _Session(proxy, TelegramAPIServer.from_base(settings.api_url))
    except ValueError:
        raise SettingsError(
            "Telegram cannot use this proxy. Set telegram.proxy to an http:// or socks5:// address."
        ) from None
    return Bot(settings.token.get_secret_value(), session)


def try_token(settings: TelegramSettings) -> str:
    """Ask once whose token it is, and say so."""

    async def ask() -> str:
        async with connect(settings) as bot:
            try:
                return f"Telegram knows the bot @{(await bot.get_me(_TEST_SECONDS)).username}"
            except (TelegramUnauthorizedError, TelegramNotFound):
                raise SettingsError(
                    "Telegram does not know this bot. Copy its token from BotFather again."
                ) from None
            except FAILURES as error:
                cause = cause_of(error, bot)
                raise EverthreadError(f"Telegram cannot be reached: {cause}.") from None

    return asyncio.run(ask())


async def persist(bot: Bot, request: Callable[[], Awaitable[T]]) -> T:
    """Repeat a request that does no harm twice, until Telegram answers it."""
    for failures in count():
        try:
            return await request()
        except (TelegramUnauthorizedError, TelegramNotFound):
            raise SettingsError(
                "Telegram does not know this bot. Copy telegram.token from BotFather again."
            ) from None
        except FAILURES as error:
            seconds = wait_after(error, failures)
            log.warning("Telegram: %s. Trying again in %.0f s.", cause_of(error, bot), seconds)
            await asyncio.sleep(seconds)
    raise AssertionError


def fate_of(error: BaseException) -> Fate:
    if isinstance(error, _NEVER_LEFT) or isinstance(error.__cause__, _NEVER_LEFT):
        return "not yet"
    if isinstance(error, TelegramRetryAfter | TelegramServerError | TelegramUnauthorizedError):
        return "not yet"
    # aiogram counts a file that is too large among its network errors.
    answered = isinstance(error, TelegramAPIError) and type(error) is not TelegramNetworkError
    return "refused" if answered else "unknown"


def wait_after(error: BaseException, failures: int) -> float:
    return error.retry_after if isinstance(error, TelegramRetryAfter) else backoff(failures)


def cause_of(error: BaseException, bot: Bot) -> str:
    """The error in a line, without the token that every URL holds, or what was being sent."""
    cause = getattr(error, "message", None) or str(error) or type(error).__name__
    return one_line(cause.replace(bot.token.partition(":")[2], "…"), 200)


async def poll(bot: Bot, receive: Receive) -> None:
    """Get updates by long polling, and acknowledge each only once it is stored."""
    await persist(bot, bot.delete_webhook)
    offset = None
    while True:
        request = RawUpdates(offset=offset, timeout=_POLL_SECONDS, allowed_updates=_WANTED)
        updates = await persist(bot, lambda: bot(request, _POLL_SECONDS + 15))  # noqa: B023
        updates = [each for each in updates if _is_update(each)]
        if updates:
            await receive(_to_store(bot, updates))
        else:  # Not every server holds a poll open.
            await asyncio.sleep(_BREATH_SECONDS)
        # No offset is kept past its use: after a silent week, ids start anywhere.
        offset = max((each["update_id"] + 1 for each in updates), default=None)


async def serve_webhook(bot: Bot, settings: TelegramSettings, receive: Receive) -> None:
    """Take posts on a port of its own, so that opening it does not open the dashboard."""
    chosen = settings.webhook_secret
    secret = chosen.get_secret_value() if chosen else secrets.token_urlsafe(32)

    async def take(request: web.Request) -> web.Response:
        given = request.headers.get(_SECRET_HEADER, "").encode(errors="replace")
        if not hmac.compare_digest(given, secret.encode()):
            raise web.HTTPForbidden
        try:
            update = await request.json()
        except (ValueError, RecursionError):
            update = None
        if not _is_update(update):
            raise web.HTTPBadRequest
        await receive(_to_store(bot, [update]))
        return web.Response()

    async def register() -> None:
        try:
            # One connection, so that updates come in order.
            await bot.set_webhook(
                settings.webhook_url or "",
                max_connections=1,
                allowed_updates=_WANTED,
                secret_token=secret,
            )
        except FAILURES as error:
            if fate_of(error) == "refused":
                raise SettingsError(f"telegram.webhook_url: {cause_of(error, bot)}.") from None
            raise

    app = web.Application()
    app.router.add_post("/{path:.*}", take)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.webhook_host, settings.webhook_port).start()
        except OSError as error:
            raise SettingsError(f"telegram.webhook_port: {error.strerror}.") from None
        await persist(bot, register)
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


def _to_store(bot: Bot, updates: list[Json]) -> dict[str, Json]:
    for each in updates:
        flatten_rich_messages(each)
        # A press comes with its card's text, which may be the very text that it is to erase.
        with suppress(KeyError, TypeError):
            del each["callback_query"]["message"]["text"]
    return {f"{bot.id}:{each['update_id']}": each for each in updates}


def _is_update(value: Any) -> TypeGuard[Json]:
    return isinstance(value, dict) and isinstance(value.get("update_id"), int)
