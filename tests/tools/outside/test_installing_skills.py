"""Skills from a git server on loopback: what is installed is what was shown."""

import re
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from serving import serving


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Repository:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url

    def publish(self, name, body):
        (skill := self.folder / "skills" / name).mkdir(parents=True, exist_ok=True)
        (skill / "SKILL.md").write_text(f"---\ndescription: About {name}.\n---\n{body}", "utf-8")
        git = ["git", "-C", self.folder, "-c", "user.name=A", "-c", "user.email=a@example.org"]
        for step in ("init -q -b main", "add -A", "commit -qm step", "update-server-info"):
            subprocess.run([*git, *step.split()], check=True)
        return skill


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(QuietFiles, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield Repository(tmp_path / "pack", f"http://127.0.0.1:{server.server_port}/pack/.git")
        server.shutdown()


@pytest.mark.slow
def test_the_terminal_installs_only_what_it_has_shown(cli, home, repository, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    (repository.publish("tea", "Steep.") / "link.txt").symlink_to(tmp_path / "private.txt")
    repository.publish("bread", "Knead.\u200b")
    assert "--name: bread, tea" in cli("skills", "add", repository.url).err
    assert "Knead.\\u200b" in cli("skills", "add", repository.url, "--name", "bread").err

    add = partial(cli, "skills", "add", f"{repository.url}/tree/main/skills/tea")
    digest = re.search(r"--digest (\w+)", add().err)[1]
    repository.publish("tea", "Boil.")
    assert "has changed" in add("--digest", digest).err
    assert not (home / "skills" / "tea").exists()
    assert add("--digest", re.search(r"--digest (\w+)", add().err)[1]).out == "Added tea.\n"
    assert [each.name for each in (home / "skills" / "tea").iterdir()] == ["SKILL.md"]
    assert "could not be fetched" in cli("skills", "add", f"{repository.url}/none").err


@pytest.mark.slow
def test_settings_installs_only_what_it_has_shown(agent, repository):
    def review():
        sheet = client.post("/ui/skills/review", data={"source": repository.url}).json()["sheet"]
        return sheet, dict(re.findall(r'name="(\w+)" value="([^"]*)"', sheet))

    repository.publish("tea", "Steep <b>long</b>.")
    with serving(agent) as served:
        client = served.client
        sheet, fields = review()
        assert "Steep &lt;b&gt;long" in sheet
        repository.publish("tea", "Boil.")
        assert "has changed" in client.post("/ui/skills/install", data=fields).text
        assert client.post("/ui/skills/install", data=review()[1]).is_success
        assert "Boil." in client.get("/ui/view/settings/skills").text
        assert client.post("/ui/skills/remove", data={"name": "tea"}).is_success
    assert "tea" not in agent.integrations.skills.all()
