import os
import stat

import pytest

from everthread.config.errors import SettingsError
from everthread.config.loading import load_settings
from everthread.config.paths import Home
from everthread.models.tiers import endpoints_of


def load(home, toml="", encoding="utf-8"):
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(toml, encoding=encoding)
    return load_settings(Home(home))


def key_of(endpoint):
    return endpoint.api_key and endpoint.api_key.get_secret_value()


def test_the_environment_is_laid_over_the_file_and_the_file_over_the_preset(home, monkeypatch):
    monkeypatch.setenv("EVERTHREAD_MODEL__NAME", "from-environment")
    toml = 'preset = "frugal"\r\n[model]\r\nname = "x"\r\nretries = 7\r\n'
    toml += "[memory]\r\nrecent_tokens = 900"
    settings = load(home, toml, "utf-8-sig")
    assert (settings.model.name, settings.model.retries) == ("from-environment", 7)
    assert (settings.memory.recent_tokens, settings.memory.compress_after_tokens) == (900, 6_000)


@pytest.mark.parametrize(
    ("toml", "hint"),
    [
        ('[model]\nnmae = "x"', "'model.name'"),
        ('[modle]\nname = "x"', "'model'"),
        ("[fork_agent.memory]\nrecent_token = 1", "'memory.recent_tokens'"),
        ('timezone = "Berlin"', "Europe/Berlin"),
        ('[model]\nbase_url = "localhost:8080"', "http://"),
        ("[model", "line 1|end of document"),
    ],
)
def test_a_mistake_in_the_file_is_named_with_its_cure(home, toml, hint):
    with pytest.raises(SettingsError, match=f"config.toml.*({hint})"):
        load(home, toml)


def test_a_misspelt_variable_names_the_nearest_right_one(home, monkeypatch):
    monkeypatch.setenv("EVERTHREAD_MODEL_NAME", "x")
    with pytest.raises(SettingsError, match="Did you mean EVERTHREAD_MODEL__NAME"):
        load(home)


def test_openai_variables_are_honoured(home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-1")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    model = load(home).model
    assert (model.base_url, key_of(model)) == ("http://127.0.0.1:1/v1", "sk-1")


def test_a_key_never_goes_to_a_server_it_was_not_given_for(home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-1")
    assert key_of(load(home, '[model]\nbase_url = "http://127.0.0.1:2"').model) is None
    toml = """
    [model]
    base_url = "http://127.0.0.1:2"
    api_key = "k-2"
    fallbacks = [{name = "same"}, {name = "other", base_url = "http://127.0.0.1:3"}]
    """
    settings = load(home, toml)
    assert [key_of(each) for each in endpoints_of(settings.model, settings)] == ["k-2", "k-2", None]
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setenv("EVERTHREAD_MODEL__BASE_URL", "http://127.0.0.1:4")
    assert key_of(load(home, toml).model) is None


def test_config_set_keeps_comments_and_hides_keys(cli, home):
    load(home, "# my notes\n[model]\nname = 'a' # the usual\n")
    assert cli("config", "set", "model.api_key", "sk-secret").code == 0
    assert "# the usual" in (home / "config.toml").read_text()
    assert os.name == "nt" or stat.S_IMODE((home / "config.toml").stat().st_mode) == 0o600
    assert "sk-secret" not in cli("config").out + cli("config", "--json").out
    assert cli("config", "get", "model.name").out == "a\n"


def test_config_set_refuses_what_would_not_load(cli, home):
    result = cli("config", "set", "recall.budget_token", "5")
    assert (result.code, "recall.budget_tokens" in result.err) == (1, True)
    assert not (home / "config.toml").exists()


def test_changing_the_server_drops_the_old_servers_key(cli, home):
    load(home, '[model]\nbase_url = "http://127.0.0.1:1"\napi_key = "sk-first"')
    assert "api_key was removed" in cli("config", "set", "model.base_url", "http://127.0.0.1:2").err
    assert load_settings(Home(home)).model.api_key is None
    assert cli("config", "unset", "model.nmae").code == 1
