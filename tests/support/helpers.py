"""What many tests need."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "cli" / "example.jsonl"
COMMAND = [sys.executable, "-P", "-c", "from everthread.cli.main import main; main()"]


def write_history(path, *messages):
    """Each message is a text, or the fields in which it differs from an ordinary one."""
    with path.open("w", encoding="utf-8") as file:
        for number, message in enumerate(messages, 1):
            fields = {"text": message} if isinstance(message, str) else message
            line = {"id": f"m{number}", "time": "2024-03-15T14:30:00Z", "speaker": "user", **fields}
            print(json.dumps(line, ensure_ascii=False), file=file)
    return path


def run_process(*arguments, **options):
    """The command in a process of its own."""
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        timeout=300,
        **options,
    )


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def files_holding(folder, text):
    """Files under the folder whose bytes hold the text, in any case."""
    needle = text.lower().encode()
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path.name for path in files if needle in path.read_bytes().lower()]


def missing(reason):
    """A newcomer is told what to install; CI must have it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def answers(url):
    try:
        with urllib.request.urlopen(url, timeout=5):
            return True
    except OSError:
        return False


@contextmanager
def running(command, folder):
    """A server, stopped at the end of the block. Its output is in server.log in the folder."""
    with (folder / "server.log").open("w") as log:
        process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log)
        try:
            yield process
        finally:
            process.kill()
            process.wait()


def mine(agent):
    """Extract facts from all that waits, without waiting for the thread to go idle."""
    agent.memory.permit_extraction()
    agent.memory.jobs.retry_now()
    agent.work()
    return [fact.text for fact in reversed(agent.memory.known(past=True))]
