"""Gets updates, by long polling or by webhook, and acknowledges each only once it is stored."""

import asyncio
import hmac
import logging
import secrets
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any, TypeVar

from aiogram import Bot
from aiogram.exceptions import TelegramNotFound, TelegramUnauthorizedError
from aiohttp import web

from ..config.errors import SettingsError
from ..config.sections import TelegramSettings
from .api import FAILURES, RawUpdates, cause_of, fate_of, wait_after

log = logging.getLogger(__name__)

T = TypeVar("T")
Store = Callable[[list[dict[str, Any]]], Awaitable[None]]

_POLL_SECONDS = 30
_BREATH_SECONDS = 0.2
_WANTED = ["message", "edited_message", "callback_query"]
_SECRET_HEADER = "X-Telegram-Bot-Api-Secret-Token"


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


async def poll(bot: Bot, store: Store) -> None:
    await persist(bot, bot.delete_webhook)
    offset = None
    while True:
        request = RawUpdates(offset=offset, timeout=_POLL_SECONDS, allowed_updates=_WANTED)
        updates = await persist(bot, lambda: bot(request, _POLL_SECONDS + 15))  # noqa: B023
        updates = [each for each in updates if _is_update(each)]
        if updates:
            await store(updates)
        else:  # Not every server holds a poll open.
            await asyncio.sleep(_BREATH_SECONDS)
        # No offset is kept past its use: after a silent week, ids start anywhere.
        offset = max((each["update_id"] + 1 for each in updates), default=None)


async def listen(bot: Bot, settings: TelegramSettings, store: Store) -> None:
    """On a port of its own, so that opening it to Telegram does not open the dashboard."""
    chosen = settings.webhook_secret
    secret = chosen.get_secret_value() if chosen else secrets.token_urlsafe(32)

    async def receive(request: web.Request) -> web.Response:
        given = request.headers.get(_SECRET_HEADER, "").encode(errors="replace")
        if not hmac.compare_digest(given, secret.encode()):
            raise web.HTTPForbidden
        try:
            update = await request.json()
        except (ValueError, RecursionError):
            update = None
        if not _is_update(update):
            raise web.HTTPBadRequest
        await store([update])  # pyright: ignore[reportArgumentType]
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
    app.router.add_post("/{path:.*}", receive)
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


def _is_update(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("update_id"), int)
