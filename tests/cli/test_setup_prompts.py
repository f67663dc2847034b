from helpers import free_port

from everthread.config.loading import read_file
from everthread.config.paths import Home


def test_setup_asks_again_after_a_wrong_port(cli, home, new_model, monkeypatch):
    url = new_model().url
    servers = iter([f"http://127.0.0.1:{free_port()}/v1", "http://127.0.0.1:port", url])

    def prompt(question, default=None, **_):
        return next(servers) if question == "Server" else default

    monkeypatch.setattr("everthread.cli.setup.is_interactive", lambda: True)
    monkeypatch.setattr("typer.prompt", prompt)
    done = cli("setup", "--provider", "other")
    assert done.code == 0 and "cannot be reached" in done.err
    assert read_file(Home(home).config)["model"]["base_url"] == url
