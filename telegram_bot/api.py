"""The connection to the Bot API, and what each of its failures says about a request's fate."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any, TypeVar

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
from aiohttp import ClientConnectorError, ClientError, ConnectionTimeoutError
from aiohttp_socks import ProxyConnectionError, ProxyError, ProxyTimeoutError

from ..agent.messaging.channel import Fate, backoff
from ..config.errors import SettingsError, one_line
from ..config.network import proxies_for, tls_context
from ..config.sections import TelegramSettings

log = logging.getLogger(__name__)

T = TypeVar("T")

_GATEWAY_STATUSES = (502, 504)
_PROXY_FAILURES = (ProxyError, ProxyConnectionError, ProxyTimeoutError)
_NEVER_LEFT = (ClientConnectorError, ConnectionTimeoutError, *_PROXY_FAILURES)

FAILURES = (AiogramError, ClientError, OSError, EOFError, *_PROXY_FAILURES)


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
