"""Runs the channels. A message goes in by `dispatch`, and out by `delivery`."""

import asyncio
import logging
from contextlib import aclosing

from filelock import AsyncFileLock

from ...config.errors import EverthreadError, SettingsError
from ...features.feature import Periodic
from ..agent import Agent
from ..periodic import run_periodically
from .channel import Channel
from .channels import channel_names, setup_of
from .household import ServedHousehold
from .tasks import Tasks, log_fault

log = logging.getLogger(__name__)

LOOK_SECONDS = 5.0
"""How soon what another process said or resolved is noticed."""


async def run_channels(agent: Agent) -> None:
    """Run each channel that is set up, until cancelled. One that fails stops none of the others.

    One whose settings change without a restart is started anew.
    """

    async def run(name: str) -> None:
        try:
            if await asyncio.to_thread(setup_of, name, agent.config.current()):
                await run_channel(agent, name)
        except EverthreadError as error:
            log.error("The channel %s has stopped: %s", name, error)
        except Exception:
            log.exception("The channel %s has stopped.", name)

    names = await asyncio.to_thread(channel_names)
    sections: dict[str, object] = {}
    running: dict[str, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as group:
        while True:
            settings = agent.config.current()
            for name in names:
                section = getattr(settings, name, None)
                if name in running and section != sections[name]:
                    running[name].cancel()
                    await asyncio.wait([running.pop(name)])
                if name not in running:
                    sections[name], running[name] = section, group.create_task(run(name))
            await asyncio.sleep(LOOK_SECONDS)


async def run_channel(agent: Agent, name: str) -> None:
    """Run one until cancelled. Of several processes on a home, one does and the rest wait."""
    if not (setup := setup_of(name, agent.config.current())):
        raise SettingsError(f"The channel {name} is not set up.")
    store = agent.channels.store(name)
    async with (
        AsyncFileLock(agent.home.root / f"{name}.lock", poll_interval=LOOK_SECONDS),
        aclosing(await asyncio.to_thread(setup.open)) as channel,
    ):
        channel.state_folder = agent.home.channels / name
        channel.state_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        await channel.connect(store.chats)
        if not await asyncio.to_thread(store.owners.all):
            log.warning("Nobody is served. Run `everthread channels pair %s`.", name)
        await _serve(ServedHousehold(agent, name, channel, setup, LOOK_SECONDS), channel)


async def _serve(household: ServedHousehold, channel: Channel) -> None:
    tasks = Tasks()
    tasks.start(run_periodically([Periodic(household.follow_roster, LOOK_SECONDS)]))
    try:
        while True:
            try:
                await household.receive({})
                await channel.listen(household.receive)
            except SettingsError:
                raise
            except Exception as error:  # noqa: BLE001
                log_fault(error)  # What was not stored was not acknowledged, so it comes again.
            await asyncio.sleep(LOOK_SECONDS)
    finally:
        await tasks.stop()
        await household.close()
