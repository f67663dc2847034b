"""Settings of the whole install take effect whichever agent they are changed from."""

import httpx
from serving import serving

from everthread.config.loading import load_settings, read_file


def test_a_token_changed_in_a_forked_agent_replaces_the_servers(agent, open_agent):
    fork = agent.fork("work")
    fork.config.write_text('web.token = "saved-here-by-mistake"', "utf-8")
    with serving(agent) as served:
        change = {"key": "web.token", "value": "a-new-long-token-4417"}
        assert served.client.post("/ui/settings/value?agent=work", data=change).is_success
    with serving(open_agent()) as restarted:
        old = httpx.get(f"{restarted.url}/config", headers=served.headers, trust_env=False)
        assert (old.status_code, restarted.token) == (401, change["value"])
        assert restarted.client.get("/config").is_success
    assert load_settings(fork).web.token.get_secret_value() == change["value"]


def test_a_forked_agent_keeps_only_its_own_settings(agent, cli):
    fork = agent.fork("work")
    for key, value in (("telegram.owner_ids", "[7]"), ("topology", "window")):
        assert cli("--agent", "work", "config", "set", key, value).code == 0
    assert read_file(fork.config) == {"topology": "window"}
    assert cli("config", "get", "telegram.owner_ids", "--json").json == [7]
    assert cli("--agent", "work", "config", "unset", "telegram.owner_ids").code == 0
    assert cli("config", "get", "telegram.owner_ids", "--json").json == []
