import os
import plistlib
import re
import shlex
import shutil
import socket
import stat
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import ROOT, eventually, files_holding, missing
from service_managers import put_on_path

from everthread.cli.installation import managers
from everthread.cli.installation.managers import Launchd, Systemd, TaskScheduler
from everthread.cli.installation.service import Service
from everthread.config.errors import InputError

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the stand-ins are shell scripts")

AWKWARD = ["Zoë 100%h 家", """it's "$HOME" \\n ${X} & <a>; *"""]


@pytest.fixture
def state(tmp_path, monkeypatch):
    return put_on_path(tmp_path / "user", monkeypatch)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(autouse=True)
def on_linux(monkeypatch):
    monkeypatch.setattr(managers, "this_systems_manager", Systemd)


@pytest.mark.parametrize("kind", [Systemd, Launchd, TaskScheduler])
def test_it_is_installed_again_and_removed_and_holds_no_secret(cli, state, port, kind, monkeypatch):
    monkeypatch.setattr(managers, "this_systems_manager", kind)
    monkeypatch.setenv("EVERTHREAD_MODEL__API_KEY", "sk-hush")
    for starts in (1, 2):
        told = cli("service", "install", "--port", port).out
        assert (state()["at_login"], state()["running"], state()["starts"]) == (True, True, starts)
    assert "EVERTHREAD_MODEL__API_KEY" in told and "sk-hush" not in told
    assert files_holding(Path.home(), "sk-hush") == []
    assert "sk-hush".encode("utf-16-le") not in kind().file.read_bytes()
    status = cli("service", "--json").json
    assert (status["on"], status["answers"]) == (True, False)

    assert cli("service", "uninstall", "--json").json == {"removed": True}
    assert not (state().get("at_login") or state()["running"] or kind().file.exists())
    assert cli("service", "status", "--json").json == {"installed": False}


def test_the_owner_is_told_of_what_only_the_shell_has(cli, state, port, configure, monkeypatch):
    configure(mcpServers__notes={"command": "notes", "env": {"KEY": "${NOTES_KEY}"}})
    for name in ("NOTES_KEY", "https_proxy", "OPENAI_API_KEY", "UNRELATED"):
        monkeypatch.setenv(name, "x")
    (Path.home() / ".config").mkdir()
    (Path.home() / ".config/everthread.env").write_text("OPENAI_API_KEY=x\n")
    lacking = set(cli("service", "install", "--port", port, "--json").json["only_in_shell"])
    assert lacking >= {"NOTES_KEY", "https_proxy", "EVERTHREAD_TIMEZONE"}
    assert lacking.isdisjoint({"OPENAI_API_KEY", "UNRELATED", "EVERTHREAD_HOME"})


def test_a_port_in_use_is_refused_and_the_old_service_goes_on(cli, state, port):
    cli("service", "install", "--port", port)
    unit = Systemd().file.read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = cli("service", "install", "--port", taken.getsockname()[1])
    assert refused.code == 1 and "Cannot listen" in refused.err
    assert state()["running"] and Systemd().file.read_bytes() == unit


def test_a_line_break_in_a_path_is_refused(cli, state, port, tmp_path):
    refused = cli("--home", tmp_path / "a\nExecStartPre=b", "service", "install", "--port", port)
    assert "control character" in refused.err and not Systemd().file.exists()


def test_a_unit_linked_from_the_clone_is_replaced_and_not_written_through(cli, state, port):
    shipped = Path(shutil.copy(ROOT / "deploy/everthread.service", Path.home()))
    Systemd().file.parent.mkdir(parents=True)
    Systemd().file.symlink_to(shipped)
    assert cli("service", "install", "--port", port).code == 0
    assert shipped.read_bytes() == (ROOT / "deploy/everthread.service").read_bytes()


def test_the_shipped_unit_is_the_one_that_is_installed():
    _, _, shipped = (ROOT / "deploy/everthread.service").read_text().partition("\n")
    assert shipped == Systemd.unit("%h/everthread/.venv/bin/everthread serve")


@pytest.mark.parametrize("name", AWKWARD)
def test_systemd_reads_the_command_as_it_was_meant(name, tmp_path):
    if not shutil.which("systemd-analyze"):
        missing("needs systemd-analyze")
    (python := tmp_path / name / "python").parent.mkdir()
    python.write_text('#!/bin/sh\nprintf "%s\\n" "$0" "$@"\n')
    python.chmod(0o755)
    service = Service(str(python), str(tmp_path / name), "::1", 1, {})
    (unit := tmp_path / "everthread.service").write_bytes(Systemd().definition(service))
    verify = ["systemd-analyze", "verify", "--user", "--man=no", unit]
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}

    plain = subprocess.run(verify, env=env, capture_output=True, text=True)
    assert (plain.returncode, plain.stderr) == (0, "")
    dump = subprocess.check_output(verify, env=env | {"SYSTEMD_LOG_LEVEL": "debug"}, text=True)
    # The dump is quoted as for a shell. `$$` becomes `$` only when the command is started.
    line = re.search(r"Command Line: (.*)", dump)[1].replace("\\$", "$")
    words = [word.replace("$$", "$") for word in shlex.split(line)]
    assert subprocess.check_output(words, text=True).splitlines() == service.command


@pytest.mark.parametrize("name", AWKWARD)
def test_the_launch_agent_holds_the_command_as_it_is(name):
    service = Service(f"/{name}/python", f"/{name}", "127.0.0.1", 1, {})
    agent = plistlib.loads(Launchd().definition(service))
    assert agent["ProgramArguments"] == service.command
    assert agent["KeepAlive"] == {"SuccessfulExit": False}


def test_the_task_quotes_its_paths_and_refuses_one_that_windows_would_change(monkeypatch):
    folder = r"C:\Zoë & O'Neil 100%"
    service = Service(rf"{folder}\python.exe", f"{folder}\\", "127.0.0.1", 1, {})
    task = ElementTree.fromstring(TaskScheduler().definition(service))
    assert task.findtext(".//{*}Command") == rf'"{folder}\pythonw.exe"'
    assert rf'--home "{folder}\\" service run' in task.findtext(".//{*}Arguments")
    assert task.findtext(".//{*}TimeTrigger//{*}Interval") == "PT1M"
    with pytest.raises(InputError, match="%PATH%"):
        TaskScheduler().definition(Service("python.exe", r"C:\%path%", "127.0.0.1", 1, {}))


def test_the_service_has_the_shells_path_its_own_variables_and_a_private_log(
    cli, state, port, monkeypatch
):
    monkeypatch.setattr(managers, "this_systems_manager", Launchd)
    cli("service", "install", "--port", port)
    (Path.home() / ".config/everthread.env").write_text("KEY='a $b'\n")
    path = os.environ["PATH"]
    monkeypatch.setattr(os, "environ", {"PATH": "/usr/bin", "HOME": os.environ["HOME"]})
    monkeypatch.setattr("everthread.cli.service.serve", lambda *_: print("the link"))
    with monkeypatch.context() as streams:
        for name in ("stdout", "stderr"):
            streams.setattr(sys, name, getattr(sys, name))
        cli("service", "run")
    assert (os.environ["PATH"], os.environ["KEY"]) == (path, "a $b")
    assert Launchd().log.read_text() == "the link\n"
    assert stat.S_IMODE(Launchd().log.stat().st_mode) == 0o600


@pytest.mark.slow
def test_the_installed_command_serves(cli, state, port, tmp_path):
    cli("--home", tmp_path / AWKWARD[0], "service", "install", "--port", port)
    with subprocess.Popen(Service.saved().command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert f":{port}/?token=" in server.stdout.readline()
            eventually(lambda: cli("service", "--json").json["answers"])
        finally:
            server.terminate()
    assert server.returncode == 0 and (tmp_path / AWKWARD[0] / "record.db").exists()
