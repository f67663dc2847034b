"""One suite for every back end. Every secret here is a decoy, and every load is small."""

import asyncio
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from helpers import eventually
from sandboxes import BACKENDS, settings_for

from everthread.config.errors import EverthreadError
from everthread.config.event_loop import EventLoopThread
from everthread.config.paths import Home
from everthread.config.sections import SandboxSettings
from everthread.tools.sandbox.repository import Repository
from everthread.tools.sandbox.sandbox import Sandbox

CAPS = {"memory_mb": 128, "processes": 24, "output_bytes": 20_000}
OTHERS = "import os; print(len([p for p in os.listdir('/proc') if p.isdigit()]) - 2)"


class Bench:
    def __init__(self, backend, home):
        self.name, self.home, self.loop = backend, Home(home), EventLoopThread()
        self.home.create()
        self.sandbox = self.changes = None
        self.restart()

    def restart(self, **changes):
        if self.sandbox:
            self.loop.run(self.sandbox.stop())
        settings = SandboxSettings(**{**settings_for(self.name), **CAPS, **changes})
        self.sandbox, self.changes = Sandbox(self.home, settings), changes

    def sh(self, command, **options):
        return self.loop.run(self.sandbox.shell(command, **options))

    def python(self, code, **options):
        return self.sh(f"exec python3 - <<'END'\n{code}\nEND", **options)

    def is_empty(self):
        return self.python(OTHERS).text == "0"


@pytest.fixture(scope="module", params=BACKENDS)
def shared(request, tmp_path_factory):
    bench = Bench(request.param, tmp_path_factory.mktemp("sandbox") / "home")
    yield bench
    bench.loop.close(bench.sandbox.reset)


@pytest.fixture
def box(shared):
    yield shared
    if shared.changes:
        shared.restart()


@pytest.fixture
def loopback():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.visits += 1
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.visits = 0
        server.visit = (
            "import http.client as h; "
            f"c = h.HTTPConnection('127.0.0.1', {server.server_port}); "
            "c.request('GET', '/'); print(c.getresponse().status)"
        )
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_command_gives_its_output_in_order_and_its_exit_code(box):
    result = box.sh("echo один; echo two >&2; pwd; [[ a == a ]] && exit 3")
    assert result.text == "один\ntwo\n/workspace\n[Exit code 3.]"
    assert "syntax error" in box.sh("if then").text


def test_large_input_and_output_pass_unchanged_on_channels_side_by_side(box):
    blobs = [os.urandom(2_000_000) for _ in range(3)]

    async def echo_all():
        running = await box.sandbox.process()
        runs = (running.run(["cat"], seconds=120, limit=10**7, stdin=each) for each in blobs)
        return [each.output for each in await asyncio.gather(*runs)]

    assert box.loop.run(echo_all()) == blobs


def test_files_and_packages_survive_a_restart_and_a_change_of_mounts(box, tmp_path):
    install = "site=$(python3 -m site --user-site); mkdir -p $site; echo 'N = 7' > $site/mine.py"
    assert box.sh(f"echo kept > note; {install}").ok
    box.restart(read_only=[str(tmp_path)])
    assert box.sh("cat note; python3 -c 'import mine; print(mine.N)'").text == "kept\n7"
    assert (box.home.workspace / "note").stat().st_uid == os.getuid()


def test_the_system_is_the_containers_own_to_keep_and_never_the_hosts_to_change(box):
    if box.name == "bubblewrap":
        assert box.python("import os; print(os.statvfs('/usr').f_flag & os.ST_RDONLY)").text == "1"
        return
    tool = "/usr/local/bin/everthread-decoy"
    assert box.sh(f"echo 'echo here' > {tool}; chmod +x {tool}", network=True).ok
    assert box.sh("everthread-decoy").text == "here"
    box.restart()
    assert (box.sh("everthread-decoy").text, Path(tool).exists()) == ("here", False)
    box.loop.run(box.sandbox.reset())
    assert box.sh("everthread-decoy").code == 127


def test_it_sees_no_key_setting_or_memory(box, tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "EVERTHREAD_MODEL__API_KEY", "ftp_proxy"):
        monkeypatch.setenv(name, "decoy-key")
    decoys = [box.home.config, box.home.record, tmp_path / "id_rsa"]
    for decoy in decoys:
        decoy.write_text("decoy-key")
    box.restart()
    paths = " ".join(
        [*map(str, decoys), "../config.toml", f"/proc/1/root{box.home.config}", "link"]
    )
    seen = box.sh(f"env; ln -s {box.home.record} link; cat /proc/*/environ {paths}; rm link").text
    assert "HOME=/home/agent" in seen
    assert "decoy-key" not in seen
    assert box.is_empty()


def test_host_folders_appear_only_as_the_owner_added_them(box, tmp_path):
    for name in ("my photos, 2024", "out"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a").write_text(name)
    assert not box.sh("ls /mnt/ro/* || ls /mnt/rw/*").ok
    box.restart(read_only=[str(tmp_path / "my photos, 2024")], writable=[str(tmp_path / "out")])
    assert box.sh("cat /mnt/ro/*/a").text == "my photos, 2024"
    assert "Read-only" in box.sh("cd /mnt/ro/my*; echo x > a").text
    assert box.sh("echo x > /mnt/rw/out/b").ok
    assert (tmp_path / "out/b").read_text() == "x\n"


def test_a_mount_that_would_show_the_home_is_refused(box, tmp_path):
    (tmp_path / "link").symlink_to(box.home.root)
    for folder in (box.home.root.parent, box.home.root, tmp_path / "link"):
        box.restart(read_only=[str(folder)])
        with pytest.raises(EverthreadError, match="would see the keys or memory"):
            box.sh("true")
    (tmp_path / "outer/inner").mkdir(parents=True)
    box.restart(writable=[str(tmp_path / "outer")], read_only=[str(tmp_path / "outer/inner")])
    with pytest.raises(EverthreadError, match="it is inside"):
        box.sh("true")


def test_the_network_is_off_but_for_one_command_or_by_the_setting(box, loopback):
    assert "ConnectionRefusedError" in box.python(loopback.visit).text
    assert box.python(loopback.visit, network=True).text == "204"
    assert not box.python(loopback.visit).ok
    assert loopback.visits == 1
    box.restart(network=True)
    assert box.python(loopback.visit).text == "204"
    running = box.loop.run(box.sandbox.process())
    with box.loop.run(running.connect(loopback.server_port)) as tunnel:
        assert tunnel.recv(1) == b""  # Only the sandbox's own servers are proxied.


WRITERS = {
    "one file": "yes > big",
    "many files": "for n in {1..999}; do head -c 3000000 /dev/zero > ~/big$n; sleep 0.02; done",
    "unnamed files": 'for n in {10..999}; do eval "exec $n>big"; rm big; '
    "head -c 3000000 /dev/zero >&$n; sleep 0.02; done",
    "the owner's folder": "for n in {1..999}; do head -c 3000000 /dev/zero > /mnt/rw/out/big$n; "
    "sleep 0.02; done",
}


@pytest.mark.parametrize(
    "writer",
    [
        pytest.param(each, marks=[] if each == "many files" else pytest.mark.slow)
        for each in WRITERS
    ],
)
def test_disk_space_is_capped_and_deleting_gives_it_back(box, writer, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "photos").write_bytes(bytes(20 << 20))
    box.restart(disk_mb=16, writable=[str(out)])
    small = "head -c 4000000 /dev/zero > small && rm small"
    assert box.sh(f"sleep 0.3; {small}").ok
    assert "disk space is used up" in box.sh(WRITERS[writer], seconds=60).text
    assert box.sh("rm -f big* ~/big* /mnt/rw/out/big*").ok
    assert box.sh(small).ok


def test_time_is_capped_even_for_a_command_that_hides_and_ignores_signals(box):
    result = box.sh("trap '' TERM INT HUP; (setsid sleep 60 &); sleep 60", seconds=0.5)
    assert result.stopped == "time"
    eventually(box.is_empty, 30)


def test_nothing_outlives_its_command_unless_it_runs_in_the_background(box):
    pid, log = box.loop.run(box.sandbox.background("echo serving; sleep 60 &"))
    assert box.sh("(setsid sh -c 'setsid sleep 61 & sleep 61' &); echo left").text == "left"
    eventually(lambda: box.python(OTHERS).text == "2", 30)
    assert box.sh(f"cat {log}; kill -9 {pid}").text == "serving"
    eventually(box.is_empty, 30)
    eventually(lambda: "[ended with code -9]" in box.sh(f"cat {log}").text)


def test_output_is_capped(box):
    result = box.sh("yes | head -c 50000000")
    assert (result.stopped, len(result.output)) == ("output", 20_000)
    _, log = box.loop.run(box.sandbox.background("yes | head -c 5000000"))
    eventually(lambda: "ended" in box.sh(f"tail -n 1 {log}").text)
    assert int(box.python(f"import os; print(os.path.getsize('{log}'))").text) < 1_100_000


@pytest.mark.parametrize(
    "code",
    [
        "data = b'x' * (200 << 20)",
        "m = mmap.mmap(-1, 200 << 20)\nfor at in range(0, len(m), 4096): m[at] = 1",
        "resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))",
        "hold = ['python3', '-c', 'import time; data = b\"x\" * (60 << 20); time.sleep(15)']\n"
        "assert not any(each.wait() for each in [subprocess.Popen(hold) for _ in range(4)])",
        "for _ in range(20): open('/tmp/fill', 'ab').write(b'x' * (10 << 20))",
        "for _ in range(20): open('/dev/shm/fill', 'ab').write(b'x' * (10 << 20))",
        "fd = os.memfd_create('m')\nfor _ in range(20): os.write(fd, b'x' * (10 << 20))",
    ],
    ids=["at once", "shared", "raised", "spread", "tmp", "shm", "unnamed file"],
)
def test_memory_is_capped(box, code):
    held = "time.sleep(15); print('held')"
    result = box.python(f"import mmap, os, resource, subprocess, time\n{code}\n{held}")
    signs = "MemoryError|No space left|too much memory|code -9|AssertionError|not allowed to raise"
    assert re.search(signs, result.text)
    assert (result.ok, "held" in result.text) == (False, False)
    assert box.sh("rm -f /tmp/fill /dev/shm/fill").ok


def test_out_of_memory_the_kernel_ends_a_command_before_the_sandbox(box):
    assert box.sh("sleep 0.5; cat /proc/self/oom_score_adj").output.strip() == b"1000"


@pytest.mark.parametrize(
    "start",
    ["subprocess.Popen(['sleep', '20'])", "threading.Thread(target=time.sleep, args=[20]).start()"],
    ids=["processes", "threads"],
)
def test_processes_are_capped(box, start):
    prelude = "import subprocess, threading, time; threading.stack_size(1 << 18)"
    result = box.python(f"{prelude}\nfor _ in range(60): {start}\ntime.sleep(15); print('held')")
    assert (result.ok, "held" in result.text) == (False, False)
    eventually(box.is_empty, 30)


def test_a_command_cannot_stop_or_read_what_enforces_the_caps(box):
    before = box.loop.run(box.sandbox.process())
    result = box.sh("kill -STOP 1; kill -KILL 1; kill -INT 1; echo x > /proc/1/fd/1")
    assert "Permission denied" in result.text
    assert (box.sh("echo fine").text, box.sandbox.running) == ("fine", before)


def test_a_sandbox_that_has_died_starts_again(box):
    box.loop.run(box.loop.run(box.sandbox.process()).stop())
    assert box.sh("echo back").text == "back"


def test_git_and_its_hooks_run_inside(box, tmp_path):
    git, run = Repository(box.sandbox), box.loop.run
    assert run(git.history()) == []
    (box.home.workspace / "заметка.txt").write_text("first\n")
    assert "+++ b/заметка.txt\n@@ -0,0 +1 @@\n+first" in run(git.diff())
    hook = box.home.workspace / ".git/hooks/pre-commit"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\necho > {tmp_path}/outside; echo $HOME > .git/hooked\n")
    hook.chmod(0o755)
    run(git.commit("--amend; $(a) 'note'"))
    assert (box.home.workspace / ".git/hooked").read_text() == "/home/agent\n"
    assert not (tmp_path / "outside").exists()
    (commit,) = run(git.history())
    assert (commit.subject, commit.author, run(git.diff())) == ("--amend; $(a) 'note'", "Owner", "")
    assert "+first" in run(git.show(commit.id))
    with pytest.raises(EverthreadError, match="nothing to commit"):
        run(git.commit("Again"))
