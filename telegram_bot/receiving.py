"""Gets updates, by long polling or by webhook, and acknowledges each only once it is stored."""

import asyncio
import hmac
import secrets
from contextlib import suppress
from typing import Any, TypeGuard

from aiogram import Bot
from aiohttp import web

from ..agent.messaging.channel import Json, Receive
from ..config.errors import SettingsError
from ..config.sections import TelegramSettings
from .api import FAILURES, RawUpdates, cause_of, fate_of, persist
from .updates import flatten_rich_messages

_POLL_SECONDS = 30
_BREATH_SECONDS = 0.2
_WANTED = ["message", "edited_message", "callback_query"]
_SECRET_HEADER = "X-Telegram-Bot-Api-Secret-Token"


async def poll(bot: Bot, receive: Receive) -> None:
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
