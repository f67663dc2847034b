"""Runs the bot."""

import asyncio
import logging
from contextlib import suppress

from aiogram import Bot
from aiogram.types import BotCommand
from filelock import FileLock, Timeout

from ..agent import Agent
from ..config.errors import SettingsError, StorageError
from .api import FAILURES, connect
from .cards import Cards
from .commands import VERBS
from .dispatching import Dispatcher
from .receiving import listen, persist, poll
from .sending import Sender
from .tasks import Tasks

log = logging.getLogger(__name__)

LOOK_SECONDS = 5.0
"""How soon what another process said or settled is noticed."""


async def run_bot(agent: Agent) -> None:
    """Until it is cancelled. Of several processes on one home, one runs it and the rest wait."""
    if not agent.settings.telegram.token:
        raise SettingsError("Set telegram.token to the token that BotFather gave you.")
    lock = FileLock(agent.home.root / "telegram.lock", thread_local=False)
    while not _take(lock):
        await asyncio.sleep(LOOK_SECONDS)
    try:
        async with connect(agent.settings.telegram) as bot:
            await _serve(agent, bot)
    finally:
        lock.release()


def _take(lock: FileLock) -> bool:
    with suppress(Timeout):
        lock.acquire(blocking=False)
    return lock.is_locked


async def _serve(agent: Agent, bot: Bot) -> None:
    post, settings, tasks = agent.channels, agent.settings.telegram, Tasks()
    me = await persist(bot, bot.get_me)
    await asyncio.to_thread(post.outbox.recover)
    log.info("Telegram: answering as @%s.", me.username)
    if not await asyncio.to_thread(post.owners.all):
        log.warning("The bot has no owner, so it serves nobody. Run `everthread telegram pair`.")
    sender = Sender(bot, agent, tasks)
    cards = Cards(sender)
    dispatcher = Dispatcher(bot, me, sender, cards, tasks)

    async def keep_up() -> None:
        sender.stirred.clear()
        if owners := await asyncio.to_thread(post.owners.all):
            agents = await asyncio.to_thread(sender.cast.all)
            await sender.collect(agents, owners)
            await cards.reconcile(agents, owners)
        with suppress(TimeoutError):
            async with asyncio.timeout(LOOK_SECONDS):
                await sender.stirred.wait()

    tasks.start(_publish_menu(bot))
    tasks.repeat(dispatcher.step)
    tasks.repeat(keep_up)
    try:
        while True:
            try:
                if settings.webhook_url:
                    await listen(bot, settings, dispatcher.store)
                await poll(bot, dispatcher.store)
            except StorageError as error:  # Nothing was acknowledged, so it comes again.
                log.warning("Telegram's updates are waiting: %s", error)
                await asyncio.sleep(LOOK_SECONDS)
    finally:
        await tasks.stop()
        await asyncio.to_thread(sender.cast.close)


async def _publish_menu(bot: Bot) -> None:
    menu = [BotCommand(command=name, description=verb.does) for name, verb in VERBS.items()]
    with suppress(*FAILURES):
        await bot.set_my_commands(menu)
