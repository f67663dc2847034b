"""Runs the bot for `serve`."""

from ..agent import Agent
from ..agent.messaging.server import run_channel


async def run_bot(agent: Agent) -> None:
    await run_channel(agent, "telegram")
