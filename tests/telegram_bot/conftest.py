import asyncio
import threading
from contextlib import suppress

import pytest
from bot_api import FORUM, GROUP, OWNER, TOKEN, BotApi
from helpers import eventually

from everthread.agent.messaging.server import run_channel

QUICK = {
    "telegram_bot.channel.PRIVATE_GAP_SECONDS": 0.01,
    "telegram_bot.channel.GROUP_GAP_SECONDS": 0.03,
    "agent.messaging.channel.FIRST_WAIT_SECONDS": 0.01,
    "agent.messaging.server.LOOK_SECONDS": 0.1,
    "agent.messaging.cards.CONFIRMATIONS_SECONDS": 0,
}


class Running:
    """The bot on a loop of its own, as `serve` runs it."""

    def __init__(self, agent):
        self.agent, self.post = agent, agent.channels.store("telegram")
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(run_channel(agent, "telegram"))
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        with suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)

    def stop(self):
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._task.cancel)
            self._thread.join()
            self._loop.close()


@pytest.fixture
def telegram(configure):
    """The Bot API, at a hundred times its pace."""
    api = BotApi(pace=0.01)
    configure(
        telegram__token=TOKEN,
        telegram__api_url=api.url,
        telegram__owner_ids=[OWNER],
        telegram__group_ids=[GROUP, FORUM],
        telegram__burst_seconds=0,
        recall__effort="fast",
    )
    yield api
    api.stop()


@pytest.fixture
def start_bot(telegram, model, open_agent, monkeypatch):
    for name, value in QUICK.items():
        monkeypatch.setattr(f"everthread.{name}", value)
    started = []

    def start(agent=None, **settings):
        started.append(Running(agent or open_agent(**settings)))
        return started[-1]

    yield start
    for bot in started:
        bot.stop()


@pytest.fixture
def bot(start_bot):
    return start_bot()


def is_idle(agent):
    running = (run for run in agent.runs.all(active=True) if run.status == "running")
    return not agent.inbox.waiting() and all(run.is_task for run in running)


@pytest.fixture
def settled(telegram):
    """Waits until every update is handled and nothing is on its way."""

    def wait(bot):
        eventually(lambda: not telegram.updates and not bot.post.updates.waiting())
        eventually(lambda: is_idle(bot.agent))
        eventually(lambda: bot.post.outbox.unsent() == bot.post.outbox.troubled())

    return wait
