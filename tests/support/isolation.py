"""Runs tests with an empty environment, a scratch home, and no network but loopback."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from helpers import missing

_MARK = "ISOLATED_TESTS"
IS_ISOLATED = _MARK in os.environ and [name for _, name in socket.if_nameindex()] == ["lo"]
NEEDS = "needs Linux's network namespaces, `unshare`, and `ip` from iproute2"


def withhold_programs():
    """Outside isolation, keeps this process and its children from starting Claude Code or Codex."""
    if not IS_ISOLATED:
        sys.path.insert(0, folder := str(Path(__file__).with_name("withheld")))
        paths = filter(None, [folder, os.environ.get("PYTHONPATH")])
        os.environ["PYTHONPATH"] = os.pathsep.join(paths)


def isolating_command():
    """What to put before a command so that it has only loopback. None if that cannot be done."""
    unshare, ip = shutil.which("unshare"), shutil.which("ip", path=f"{os.defpath}:/usr/sbin:/sbin")
    shut_in = [unshare, "--net", "--map-root-user"]
    if not (unshare and ip) or subprocess.run([*shut_in, "true"]).returncode:
        return None
    return [*shut_in, "sh", "-c", '"$0" link set lo up && exec "$@"', ip]


def empty_environment(home):
    (temporary := home / "tmp").mkdir(parents=True, exist_ok=True)
    return {"HOME": str(home), "TMPDIR": str(temporary), "PATH": os.defpath, _MARK: "1"}


def run_isolated(home, *arguments):
    """Runs pytest that way, and returns what it printed. It must pass."""
    if not (isolating := isolating_command()):
        missing(NEEDS)
    pytest = [sys.executable, "-P", "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [*isolating, *pytest, *arguments],
        env=empty_environment(home),
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout
