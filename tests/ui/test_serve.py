import re
import socket

import httpx
import pytest
from helpers import COMMAND, eventually, running
from serving import feed


def test_a_port_in_use_is_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve", "--port", taken.getsockname()[1])
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert "Cannot listen" in result.err


@pytest.mark.slow
def test_a_first_visit_connects_a_model_and_the_server_stops_cleanly(tmp_path, new_model):
    model, log = new_model(), tmp_path / "server.log"
    with running([*COMMAND, "serve", "--port", 0], tmp_path) as process:
        link = eventually(lambda: re.search(r"(http://127.0.0.1:\d+)/\S+", log.read_text()), 180)
        with httpx.Client(base_url=link[1], trust_env=False, timeout=180) as client:
            assert client.get(link[0], follow_redirects=True).status_code == 200
            chosen = {"provider": "other", "url": model.url}
            boot = client.post("/ui/settings/model", data=chosen).json()["restarting"]

            def has_restarted():
                try:
                    return client.get("/ui/settings/boot").json() != boot
                except httpx.TransportError:
                    return False

            eventually(has_restarted)
            client.post("/ui/chat/send", data={"text": "Are you there?"}).raise_for_status()
            eventually(lambda: "Are you there?" in model.prompt)
            with feed(client, "chat", {"Authorization": f"Bearer {link[0].partition('=')[2]}"}):
                process.terminate()
                assert process.wait(120) == 0
    assert len(log.read_text().splitlines()) == 2, log.read_text()
