"""The event loop of `serve`. It is apart so that `--help` does not import asyncio."""

import asyncio
import logging
import socket
from importlib import import_module

from ..agent import Agent
from ..config.errors import EverthreadError
from ..ui.server import Server

log = logging.getLogger(__name__)


def run(agent: Agent, server: Server, listener: socket.socket) -> None:
    asyncio.run(_beside_the_bot(agent, server, listener))


async def _beside_the_bot(agent: Agent, server: Server, listener: socket.socket) -> None:
    bot = asyncio.create_task(_run_bot(agent))
    try:
        await server.serve([listener])
    finally:
        bot.cancel()
        await asyncio.wait([bot])


async def _run_bot(agent: Agent) -> None:
    if not agent.settings.telegram.token:
        return
    try:
        # aiogram takes seconds to import, and the dashboard must not wait for it.
        bot = await asyncio.to_thread(import_module, "..telegram_bot.bot", __package__)
        await bot.run_bot(agent)
    except EverthreadError as error:
        log.error("The Telegram bot has stopped: %s", error)
    except Exception:
        log.exception("The Telegram bot has stopped.")
