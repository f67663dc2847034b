"""Runs the channels. A message goes in by `dispatch` and `bursts`, and out by `delivery`."""

import asyncio
import logging
from contextlib import suppress

from filelock import FileLock, Timeout

from ...config.errors import EverthreadError, SettingsError
from ...features.feature import Periodic
from ..agent import Agent
from ..periodic import run_periodically
from .cards import Cards
from .channel import Channel, ChannelSetup
from .channels import ChannelStore, channel_names, setup_of
from .dispatch import Dispatcher
from .routing import AgentRouter
from .sending import Sender
from .tasks import Tasks, log_fault

log = logging.getLogger(__name__)

LOOK_SECONDS = 5.0
"""How soon what another process said or resolved is noticed."""


async def run_channels(agent: Agent) -> None:
    """Run each channel that is set up, until cancelled. One that fails stops none of the others."""

    async def run(name: str) -> None:
        try:
            if await asyncio.to_thread(setup_of, name, agent.settings):
                await run_channel(agent, name)
        except EverthreadError as error:
            log.error("The channel %s has stopped: %s", name, error)
        except Exception:
            log.exception("The channel %s has stopped.", name)

    async with asyncio.TaskGroup() as group:
        for name in await asyncio.to_thread(channel_names):
            group.create_task(run(name))


async def run_channel(agent: Agent, name: str) -> None:
    """Run one until cancelled. Of several processes on a home, one does and the rest wait."""
    if not (setup := setup_of(name, agent.settings)):
        raise SettingsError(f"The channel {name} is not set up.")
    store = agent.channels.store(name)
    lock = FileLock(agent.home.root / f"{name}.lock", thread_local=False)
    while not _take(lock):
        await asyncio.sleep(LOOK_SECONDS)
    try:
        channel = await asyncio.to_thread(setup.open)
        try:
            await channel.connect(store.chats)
            await _serve(agent, channel, setup, store)
        finally:
            await channel.close()
    finally:
        lock.release()


def _take(lock: FileLock) -> bool:
    with suppress(Timeout):
        lock.acquire(blocking=False)
    return lock.is_locked


async def _serve(agent: Agent, channel: Channel, setup: ChannelSetup, store: ChannelStore) -> None:
    await asyncio.to_thread(store.outbox.recover)
    router, tasks = await asyncio.to_thread(AgentRouter, agent, channel, store), Tasks()
    if not router.owners:
        log.warning(
            "The bot has no owner, so it serves nobody. Run `everthread channels pair %s`.",
            store.name,
        )
    sender = Sender(router, tasks, verbose=setup.verbose)
    cards = Cards(sender)
    dispatcher = Dispatcher(sender, cards, tasks, setup.burst_seconds)

    async def keep_up() -> None:
        await sender.changed.wait()
        sender.changed.clear()
        await sender.collect()
        await cards.reconcile()
        await sender.wake_waiting_chats()

    async def look() -> None:
        sender.changed.set()

    tasks.repeat(keep_up)
    tasks.start(run_periodically([Periodic(look, LOOK_SECONDS)]))
    try:
        while True:
            try:
                await dispatcher.receive({})
                await channel.listen(dispatcher.receive)
            except SettingsError:
                raise
            except Exception as error:  # noqa: BLE001
                log_fault(error)  # What was not stored was not acknowledged, so it comes again.
            await asyncio.sleep(LOOK_SECONDS)
    finally:
        await tasks.stop()
        await asyncio.to_thread(router.close)
