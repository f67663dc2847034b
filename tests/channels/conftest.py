import pkgutil
from contextlib import ExitStack

import pytest
from folder_chat import channels_running
from synapse_server import synapse_running

DRIVERS = {
    "telegram": "telegram_driver:TelegramDriver",
    "matrix": "matrix_driver:MatrixDriver",
    "discord": "discord_driver:DiscordDriver",
    "email": "email_driver:EmailDriver",
    "telegram_account": "telegram_account_driver:TelegramAccountDriver",
}
QUICK = {
    "agent.messaging.channel.FIRST_WAIT_SECONDS": 0.01,
    "agent.messaging.server.LOOK_SECONDS": 0.1,
}


@pytest.fixture(scope="session")
def synapse(tmp_path_factory):
    with synapse_running(tmp_path_factory.mktemp("synapse")) as url:
        yield url


@pytest.fixture
def open_chat(request, configure, model, monkeypatch):
    """Starts a service by its channel's name, and sets the channel up."""

    def open_(name):
        driver = pkgutil.resolve_name(DRIVERS[name])(request)
        request.addfinalizer(driver.close)
        configure(recall__effort="fast", **driver.settings)
        for constant, value in [*QUICK.items(), *driver.quick]:
            monkeypatch.setattr(f"everthread.{constant}", value)
        return driver

    return open_


@pytest.fixture(params=DRIVERS)
def chat(request, open_chat):
    """Each service in turn."""
    return open_chat(request.param)


@pytest.fixture
def serve(open_agent):
    """Runs the channels of a new agent, pairs these chats' owners, and gives the agent."""
    with ExitStack() as running:

        def serve_(*chats, paired=True, **settings):
            running.close()
            running.enter_context(agent := open_agent(**settings))
            for each in chats if paired else ():
                owners = agent.channels.store(each.name).owners
                if not owners.all():
                    owners.pair(each.owner_id, owners.new_code())
            running.enter_context(channels_running(agent))
            for each in chats:
                each.wait_for_bot()
            return agent

        serve_.stop = running.close
        yield serve_
