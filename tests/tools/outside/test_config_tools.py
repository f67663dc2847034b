import pytest
from scripted import Say

from everthread.agent import Incoming, Terms
from everthread.config.errors import SettingsError
from everthread.config.loading import read_file

SECRETS = {
    "search__api_key": "hush-1",
    "images__base_url": "https://me:hush-2@images.test/v1?key=hush-3",
    "fast_model__fallbacks": [{"name": "spare", "api_key": "hush-4"}],
    "mcpServers": {
        "a": {"command": "x", "args": ["--key=hush-5"], "env": {"K": "hush-6"}, "disabled": True},
        "b": {"url": "https://b.test/hush-7/mcp", "headers": {"K": "hush-8"}, "disabled": True},
    },
}


def test_no_secret_is_shown_to_the_model_or_on_the_command_line(quick, use, cli):
    agent = quick(**SECRETS)
    assert "search.api_key" in use(agent, "config_read", key="search") and use.asked == []
    for shown in (agent.config.text(), cli("config").out, cli("config", "--json").out):
        assert "images.test" in shown and "spare" in shown and "hush" not in shown


def test_a_write_needs_approval_and_says_when_it_applies(quick, use, home, offered):
    agent = quick()
    assert "from the next message" in use(agent, "config_write", key="search.fetch", value=False)
    assert [each.risk for each in use.asked] == ["destructive"]
    assert "web_fetch" not in offered(agent)
    assert "after a restart" in agent.config.set("memory.recent_tokens", "900")
    assert "EVERTHREAD_TIMEZONE overrides" in agent.config.set("timezone", "Asia/Tokyo")
    agent.config.set("search.fetch", "")
    assert read_file(home / "config.toml")["search"] == {}


def test_a_job_cannot_read_the_settings(quick, model):
    model.will(Say(calls=[("config_read", {"key": "model"})]))
    quick().ask(Incoming("Check", terms=Terms(driver="job"), speaker="nightly"))
    assert "Only the owner" in model.prompt and model.url not in model.prompt


@pytest.mark.parametrize("key", ["search.engin", "search.engine", "", "search..x", "topology.x"])
def test_a_bad_write_changes_nothing(quick, home, key):
    agent, before = quick(), (home / "config.toml").read_bytes()
    with pytest.raises(SettingsError, match="Nothing was changed"):
        agent.config.set(key, "bing")
    assert (home / "config.toml").read_bytes() == before


def test_headers_do_not_follow_a_server_to_another_address(quick, home):
    quick(**SECRETS).config.set("mcpServers.b.url", "https://other.test/mcp")
    assert "hush-8" not in (home / "config.toml").read_text()


def test_a_file_broken_by_hand_does_not_stop_a_running_agent(quick, home, offered):
    agent = quick()
    (home / "config.toml").write_text("[search")
    assert "web_fetch" in offered(agent)
