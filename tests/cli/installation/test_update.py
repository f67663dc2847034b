"""Updates of a real clone from a local remote. Its environment borrows the tests' packages."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import sysconfig
import venv
from contextlib import closing
from pathlib import Path

import pytest
from helpers import ROOT, eventually
from service_managers import put_on_path

from everthread.agent import Agent
from everthread.cli.installation import sources
from everthread.cli.installation.service import Service
from everthread.cli.installation.undoing import FOLDER, Saved
from everthread.config.errors import InputError
from everthread.config.paths import Home, cache_folder
from everthread.record.schema import REVISION

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it uses links and shell scripts")

NEXT = f"{int(REVISION) + 1:04}"
MIGRATION = f"""import os, signal, time
from alembic import op
revision, down_revision = {NEXT!r}, {REVISION!r}
def upgrade():
    op.execute("CREATE TABLE added (id INTEGER)")
    if "members" in str(op.get_bind().engine.url):
        {{for_a_member}}
"""
# As a release's run.py would when its requirements have changed.
INSTALLER = """import pathlib, sysconfig
site = pathlib.Path(sysconfig.get_path("purelib"))
(site / "old_package.py").unlink()
(site / "new_package.py").touch()
"""


def git(folder, *words):
    who = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    return subprocess.check_output(["git", *who, "-C", folder, *words], text=True).strip()


class Project:
    """A remote and its clone."""

    def __init__(self, folder):
        self.remote, self.clone = folder / "remote", folder / "Zoë's 100% clone" / "everthread"
        git(self.remote, "init", "--quiet")
        self.first = self.commit({".gitignore": ".venv/\n__pycache__/\n*.env\n"})
        git(folder, "clone", "--quiet", self.remote, self.clone)

    def commit(self, files):
        for name, text in files.items():
            (self.remote / name).write_text(text)
        git(self.remote, "add", "--all", "--force")
        git(self.remote, "commit", "--quiet", "--message", "A release")
        return git(self.remote, "rev-parse", "HEAD")


class Installation(Project):
    """This source as the first release, set up as run.py leaves it."""

    def __init__(self, folder):
        for package in ROOT.glob("*/py.typed"):
            caches = shutil.ignore_patterns("__pycache__")
            shutil.copytree(package.parent, folder / "remote" / package.parent.name, ignore=caches)
        for name in ("run.py", "pyproject.toml", "constraints.txt"):
            shutil.copy(ROOT / name, folder / "remote")
        super().__init__(folder)
        venv.create(self.clone / ".venv", symlinks=True)
        self.python = self.clone / ".venv/bin/python"
        (self.site,) = self.clone.glob(".venv/lib/*/site-packages")
        paths = [str(self.clone.parent), sysconfig.get_path("purelib")]
        (self.site / "borrowed.pth").write_text(f"import sys; sys.path += {paths!a}\n")
        (self.site / "old_package.py").touch()

    def release(self, for_a_member="pass", **files):
        git(self.remote, "reset", "--quiet", "--hard", self.first)
        schema = (self.remote / "record/schema.py").read_text()
        changes = {
            "run.py": INSTALLER,
            "record/schema.py": schema.replace(f'"{REVISION}"', f'"{NEXT}"'),
            f"record/migrations/versions/{NEXT}_added.py": MIGRATION.format(
                for_a_member=for_a_member
            ),
        }
        return self.commit(changes | files)

    def run(self, *words):
        command = [self.python, "-P", "-m", "everthread.cli", *words]
        return subprocess.run(command, capture_output=True, text=True)

    def state(self):
        packages = sorted(each.name for each in self.site.glob("*.p*"))
        return git(self.clone, "rev-parse", "HEAD"), git(self.clone, "status", "-s"), packages


@pytest.fixture
def installation(tmp_path, monkeypatch):
    monkeypatch.setenv("EVERTHREAD_CACHE", str(cache_folder()))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    manager = put_on_path(tmp_path / "user", monkeypatch)
    made = Installation(tmp_path)
    made.manager = manager
    return made


def dump(record):
    with closing(sqlite3.connect(record)) as db:
        return list(db.iterdump())


@pytest.mark.slow
def test_bad_releases_and_a_kill_change_nothing_and_a_good_one_migrates_everyone(
    installation, home, cli, monkeypatch
):
    with Agent.open(background=False) as agent:
        agent.memory.remember("I keep bees.")
        agent.fork("work", "everything")
        agent.members.add("Bo")
        agent.members.agent("Bo").memory.remember("I row.")
    with monkeypatch.context() as installed:
        installed.setattr(sys, "executable", str(installation.python))
        installed.setattr("everthread.ui.listening.listen", lambda *_: open(os.devnull))  # noqa: PTH123, SIM115
        assert cli("service", "install").code == 0 and Service.saved().home == str(home)
    records = [each / "record.db" for each in (home, home / "agents/work", home / "members/Bo")]
    before = installation.state(), [*map(dump, records)]

    def is_as_before(starts):
        assert (installation.state(), [*map(dump, records)]) == before
        assert (installation.manager()["running"], installation.manager()["starts"]) == (
            True,
            starts,
        )

    installation.release(**{"cli/main.py": "import not_there"})
    ended = installation.run("update")
    assert ended.returncode == 1 and "not_there" in ended.stderr and "is undone" in ended.stderr
    is_as_before(starts=2)

    installation.release('op.execute("no such statement")')  # The owner's is migrated by then.
    ended = installation.run("update")
    assert ended.returncode == 1 and "syntax error" in ended.stderr and "is undone" in ended.stderr
    is_as_before(starts=3)

    installation.release("os.kill(os.getppid(), signal.SIGKILL); time.sleep(1); os._exit(1)")
    assert installation.run("update").returncode == -signal.SIGKILL
    eventually(lambda: not (installation.clone / ".venv" / FOLDER / "plan.json").exists())
    is_as_before(starts=4)

    good = installation.release()
    ended = installation.run("update")
    assert ended.returncode == 0, ended.stderr
    assert installation.state() == (good, "", ["borrowed.pth", "new_package.py"])
    for record in records:
        assert "CREATE TABLE added (id INTEGER);" in dump(record)
        (backup,) = Home(record.parent).backups.glob("*/record.db")
        assert f"""INSERT INTO "alembic_version" VALUES('{REVISION}');""" in dump(backup)
    assert installation.manager()["starts"] == 5 and not list(home.glob("backups/.*"))
    assert "up to date" in installation.run("update").stdout


# An update that has come as far as the new code, and whose watcher dies with it.
POWER_CUT = """
import os, subprocess, sys, sysconfig
from pathlib import Path
sys.path.insert(0, sys.argv[1])
from undoing import FOLDER, Checkout, Saved, UpdatePlan, take_lock
clone, data, old, new = sys.argv[2:]
(folder := Path(sys.prefix, FOLDER)).mkdir()
lock, gate = take_lock(folder), Path(sysconfig.get_path("purelib"), "gate.pth")
plan = UpdatePlan(folder, str(gate), [f"{data}-copy"], must_undo=True)
plan.saved, plan.checkout = [Saved(data, f"{data}-copy", [])], Checkout(clone, "main", old, new)
plan.saved[0].save()
subprocess.Popen = lambda *_, **__: None
plan.begin()
print(flush=True)
input()
os._exit(1)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "remote").mkdir()
    (tmp_path / "remote/pyproject.toml").write_text("first")
    made = Project(tmp_path)
    git(made.clone, "branch", "--move", "main")
    monkeypatch.setattr(sources, "_CODE", made.clone)
    return made


def test_after_a_power_cut_the_next_start_undoes_the_update(project, tmp_path):
    new = project.commit({"pyproject.toml": "second", "added.py": "whole"})
    git(project.clone, "fetch", "--quiet")
    venv.create(project.clone / ".venv", symlinks=True)
    python, data = project.clone / ".venv/bin/python", tmp_path / "data"
    data.write_text("as it was")
    shutil.copy(ROOT / "run.py", project.clone)
    start = [sys.executable, project.clone / "run.py", "chat"]
    arguments = [ROOT / "cli/installation", project.clone, data, project.first, new]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([python, "-Bc", POWER_CUT, *arguments], **pipes) as update:
        update.stdout.readline()
        for name in ("pyproject.toml", "added.py", ".git/index.lock"):
            (project.clone / name).write_text("hal")
        data.write_text("migrated")
        assert b"is being updated" in subprocess.run(start, capture_output=True).stderr
        assert subprocess.run([python, "-c", "import json"]).returncode == 0
        update.communicate(b"\n")

    assert b"is now undone" in subprocess.run(start, capture_output=True).stderr
    assert data.read_text() == "as it was" and not Path(f"{data}-copy").exists()
    assert git(project.clone, "status", "-s") == "?? run.py"
    assert git(project.clone, "show", "stash:pyproject.toml") == "hal"  # It may be the owner's.
    assert not list(project.clone.glob(".venv/**/gate.pth"))


def test_what_the_owner_has_changed_in_the_clone_is_refused_and_kept(project):
    assert sources.next_release() is None
    project.commit({"keys.env": "theirs"})
    (project.clone / "pyproject.toml").write_text("mine")
    with pytest.raises(InputError, match=r"local changes, in pyproject\.toml"):
        sources.next_release()
    git(project.clone, "commit", "--quiet", "--all", "--message", "Mine")
    with pytest.raises(InputError, match="commits that the new release lacks"):
        sources.next_release()
    git(project.clone, "reset", "--quiet", "--hard", project.first)
    (project.clone / "keys.env").write_text("mine")
    with pytest.raises(InputError, match=r"overwrite your own keys\.env"):
        sources.next_release()
    git(project.clone, "switch", "--quiet", "--detach")
    with pytest.raises(InputError, match="not on a branch"):
        sources.next_release()


def test_a_pip_install_is_updated_from_where_it_came_and_never_by_name(
    project, tmp_path, monkeypatch
):
    (info := tmp_path / "site/everthread-0.2.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: everthread\nVersion: 0.2.0\n")
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.setattr(sources, "_CODE", info.parent / "everthread")
    with pytest.raises(InputError, match="nowhere to update from"):
        sources.next_release()

    address, known = project.remote.as_uri(), f'{{"vcs": "git", "commit_id": "{project.first}"}}'
    (info / "direct_url.json").write_text(f'{{"url": "{address}", "vcs_info": {known}}}')
    assert sources.next_release() is None
    new = project.commit({"added.py": ""})
    assert {step[-1] for step in sources.next_release().steps} == {f"git+{address}"}

    (info / "direct_url.json").write_text(
        f'{{"url": "{project.clone.as_uri()}", "dir_info": {{}}}}'
    )
    assert {step[-1] for step in sources.next_release().steps} == {new, str(project.clone)}


@pytest.mark.parametrize("linked", [False, True])
def test_a_saved_folder_comes_back_exactly_but_for_what_is_skipped(tmp_path, linked):
    def tree():
        paths = (each for each in live.rglob("*") if each.name != "skipped")
        return {each: each.is_file() and (each.is_symlink(), each.read_text()) for each in paths}

    (live := tmp_path / "live").joinpath("folder").mkdir(parents=True)
    for name in ("folder/file", "replaced", "skipped"):
        (live / name).write_text("old")
    (live / "link").symlink_to("replaced")
    saved, before = (
        Saved(str(live), str(tmp_path / "copy"), [str(live / "skipped")], linked),
        tree(),
    )
    with pytest.raises(FileNotFoundError):
        saved.put_back()
    saved.save()

    shutil.rmtree(live / "folder")
    for name in ("folder", "replaced", "link", "added", "skipped"):
        (live / name).unlink(missing_ok=True)
        (live / name).write_text("newer")
    saved.put_back()
    assert tree() == before and (live / "skipped").read_text() == "newer"
