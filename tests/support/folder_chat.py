"""The channel of the manual, installed as another package would be, and its other end."""

import asyncio
import itertools
import json
import re
import sys
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from helpers import ROOT, eventually

from everthread.agent.messaging.server import run_channels

PAGE = (ROOT / "docs/reference/channels.md").read_text("utf-8")


class FolderChat:
    def __init__(self, tmp_path, monkeypatch):
        self.folder, self._ids = tmp_path / "chat", itertools.count(1000)
        self.folder.mkdir()
        (about := tmp_path / "site" / "folder_channel-1.0.dist-info").mkdir(parents=True)
        (about / "METADATA").write_text(
            "Metadata-Version: 2.1\nName: folder-channel\nVersion: 1.0\n"
        )
        group, name, target = re.search(r'entry-points."(.+)"]\s+(\w+) = "(.+)"', PAGE).groups()
        (about / "entry_points.txt").write_text(f"[{group}]\n{name} = {target}\n")
        code = re.search(r"```python\n(.*?)```", PAGE, re.S)[1]
        (about.parent / "folder_channel.py").write_text(code)
        monkeypatch.syspath_prepend(about.parent)
        monkeypatch.setenv("CHAT_FOLDER", str(self.folder))
        sys.modules.pop("folder_channel", None)

    def write(self, text, user="@olga:example.org", number=None):
        number, now = number or next(self._ids), datetime.now(UTC).isoformat()
        update = {"id": str(number), "from": user, "time": now, "text": text}
        (part := self.folder / "part").write_text(json.dumps(update))
        part.replace(self.folder / f"{number}.json")
        return number

    def replies(self):
        path = self.folder / "replies.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def texts(self):
        return [each["text"] for each in self.replies()]

    def shown(self, words):
        return eventually(lambda: [text for text in self.texts() if words in text])[-1]

    def pair(self, cli):
        self.write(f"/start {cli('channels', 'pair', 'folder', '--json').json['code']}")
        self.shown("We are paired")


@contextmanager
def channels_running(agent):
    """Every channel on a loop of its own, as `serve` runs them."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(run_channels(agent))

    def run():
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(task)

    (thread := threading.Thread(target=run, daemon=True)).start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()
