import io
import json
import logging
import os
import sys
from dataclasses import dataclass

import pytest
from isolation import withhold_programs
from scripted import ScriptedModel
from seeding import fix_examples

from everthread.agent import Agent
from everthread.cli.main import main
from everthread.config.editing import update_settings
from everthread.config.paths import Home

fix_examples()
withhold_programs()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home, and an environment through which no test can reach a real model."""
    for name in list(os.environ):
        if name.startswith(("EVERTHREAD_", "OPENAI_")) and name != "EVERTHREAD_CACHE":
            monkeypatch.delenv(name)
    monkeypatch.setenv("EVERTHREAD_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("EVERTHREAD_TIMEZONE", "UTC")
    monkeypatch.setenv("EVERTHREAD_BACKUP__ENABLED", "false")  # For time; tests/features has them.
    monkeypatch.setenv("EVERTHREAD_LOCAL_MODEL__NAME", "HuggingFaceTB/SmolLM2-135M-Instruct")
    monkeypatch.setattr("everthread.models.retrying.FIRST_WAIT_SECONDS", 0.01)
    monkeypatch.setattr("everthread.tools.web.search.ADDRESSES", {})
    return tmp_path / "home"


@pytest.fixture(scope="session")
def postgres():
    from servers import Postgres

    server = Postgres()
    yield server
    server.remove()


@pytest.fixture(scope="session")
def chroma(tmp_path_factory):
    from servers import Chroma

    server = Chroma(tmp_path_factory.mktemp("chroma"))
    yield server
    server.stop()


@pytest.fixture(scope="session")
def dovecot():
    from mail_servers import Dovecot

    server = Dovecot()
    yield server
    server.stop()


@pytest.fixture
def on_servers(home, postgres, chroma, monkeypatch):
    monkeypatch.setenv("EVERTHREAD_DATABASE_URL", url := postgres.new_database())
    monkeypatch.setenv("EVERTHREAD_CHROMA__URL", chroma.url)
    yield url
    postgres.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture(autouse=True)
def chosen_backend(home, request):
    if request.config.getoption("--on-servers"):
        request.getfixturevalue("on_servers")


@pytest.fixture
def new_model():
    servers = []
    yield lambda: servers.append(ScriptedModel()) or servers[-1]
    for server in servers:
        server.stop()


@pytest.fixture
def model(new_model, monkeypatch):
    """The scripted server, set as the main model."""
    server = new_model()
    monkeypatch.setenv("EVERTHREAD_MODEL__NAME", "scripted")
    monkeypatch.setenv("EVERTHREAD_MODEL__BASE_URL", server.url)
    return server


@pytest.fixture
def configure(home):
    """Writes config.toml: `configure(recall__effort="fast")`."""
    return lambda **changes: update_settings(
        Home(home), {key.replace("__", "."): value for key, value in changes.items()}
    )


@pytest.fixture
def open_agent(configure):
    """Opens agents with these settings. Their jobs run only on `work()` unless told otherwise."""
    opened = []

    def open_(background=False, agent=None, **changes):
        configure(**changes)
        opened.append(Agent.open(background=background, agent=agent))
        return opened[-1]

    yield open_
    for agent in opened:
        agent.close()


@pytest.fixture
def agent(model, open_agent):
    return open_agent()


@pytest.fixture
def memory(open_agent):
    return open_agent().memory


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process, with no terminal."""

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "argv", ["everthread", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        return Result(int(ended.value.code or 0), *capsys.readouterr())

    yield run
    logger = logging.getLogger("everthread")
    logger.handlers, logger.propagate = [], True


def pytest_addoption(parser):
    parser.addoption("--on-servers", action="store_true", help="use PostgreSQL and a Chroma server")
    parser.addoption(
        "--update-snapshots", action="store_true", help="rewrite the prompt's snapshot"
    )
