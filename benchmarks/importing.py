"""Times the import of made-up ChatGPT exports, of the sizes given in MB, against parsing them.

Each measurement is a process of its own, so that its peak memory is its own too.
"""

import argparse
import json
import random
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from typing import Any

_COMMON = "the and to of a in is you that it for with this on are can I"
_SYLLABLES = [first + second for first in "bdfgklmnprstv" for second in ("a", "e", "i", "on", "ur")]
_VOCABULARY, _CORE_WORDS = 200_000, 10_000


class Author:
    """Words follow Zipf's law, more steeply past the core. A prompt has about 35, a reply 250."""

    def __init__(self) -> None:
        self._random = chance = random.Random(0)
        rare = (
            "".join(chance.choices(_SYLLABLES, k=min(len(str(rank)) // 2 + 1, 4)))
            for rank in range(_VOCABULARY)
        )
        self._words = [*_COMMON.split(), *rare]
        ranks = range(1, len(self._words) + 1)
        self._weights = list(accumulate(1 / rank / (1 + rank / _CORE_WORDS) for rank in ranks))
        self.text_bytes = 0

    def conversation(self, began: float) -> dict[str, Any]:
        parent = self._id()
        mapping = {parent: {"id": parent, "message": None, "parent": None, "children": []}}
        for number in range(2 * (1 + int(self._random.expovariate(1 / 6)))):
            key = self._id()
            message = self._message(key, parent, began + 30 * number, is_reply=bool(number % 2))
            mapping[parent]["children"].append(key)
            mapping[key] = {"id": key, "message": message, "parent": parent, "children": []}
            parent = key
        about = {"title": self._sentence(4), "create_time": began, "update_time": began}
        return {**about, "mapping": mapping, "current_node": parent, "id": self._id()}

    def _message(self, key: str, parent: str, said: float, *, is_reply: bool) -> dict[str, Any]:
        sentences = 1 + int(self._random.expovariate(1 / (20 if is_reply else 2.5)))
        text = " ".join(self._sentence(12) for _ in range(sentences))
        self.text_bytes += len(text)
        metadata = {"request_id": self._id(), "message_type": None, "timestamp_": "absolute"}
        if is_reply:
            metadata |= {"finish_details": {"type": "stop", "stop_tokens": [200002]}}
            metadata |= {"is_complete": True, "citations": [], "content_references": []}
            metadata |= {"model_slug": "gpt-4o", "default_model_slug": "auto", "parent_id": parent}
        return {
            "id": key,
            "author": {"role": "assistant" if is_reply else "user", "name": None, "metadata": {}},
            **{"create_time": said, "update_time": None},
            "content": {"content_type": "text", "parts": [text]},
            **{"status": "finished_successfully", "end_turn": is_reply or None, "weight": 1.0},
            **{"metadata": metadata, "recipient": "all", "channel": None},
        }

    def _sentence(self, length: int) -> str:
        words = self._random.choices(self._words, cum_weights=self._weights, k=length)
        return " ".join(words).capitalize() + "."

    def _id(self) -> str:
        return str(uuid.UUID(int=self._random.getrandbits(128)))


def write_export(path: Path, megabytes: int) -> float:
    """Returns the share of the file that is messages' text."""
    author, size, began = Author(), 0, 1.75e9
    with path.open("w", encoding="utf-8") as file:
        while size < megabytes * 10**6:
            size += file.write(("," if size else "[") + json.dumps(author.conversation(began)))
            began -= 1000
        file.write("]")
    return author.text_bytes / size


def parse(path: Path) -> dict[str, float]:
    import ijson

    start = time.process_time()
    with path.open("rb") as file:
        count = sum(1 for _ in ijson.items(file, "item"))
    return {"seconds": time.process_time() - start, "count": count}


def floor(path: Path) -> dict[str, float]:
    """The least that storing and indexing could be: the bare texts, into SQLite's own FTS5."""
    import ijson

    start = time.process_time()
    with path.open("rb") as file, closing(sqlite3.connect(path.with_suffix(".db"))) as db, db:
        db.execute("CREATE VIRTUAL TABLE texts USING fts5(text, tokenize=porter)")
        nodes = (node for each in ijson.items(file, "item") for node in each["mapping"].values())
        texts = (node["message"]["content"]["parts"] for node in nodes if node["message"])
        db.executemany("INSERT INTO texts VALUES (?)", texts)
    return {"seconds": time.process_time() - start}


def store(path: Path) -> dict[str, float]:
    from everthread.agent import Agent

    with (
        tempfile.TemporaryDirectory(dir=path.parent) as home,
        Agent.open(home, background=False) as agent,
    ):
        start = time.process_time()
        (report,) = agent.memory.import_files([path], wait=False)
        seconds = time.process_time() - start
        size = agent.home.record.stat().st_size
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        10**6 if sys.platform == "darwin" else 10**3
    )
    return {"seconds": seconds, "count": report.imported, "peak": peak, "size": size / 10**6}


def in_a_process(step: str, path: Path) -> dict[str, float]:
    command = [sys.executable, __file__, "--step", step, "--file", str(path)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", type=int, nargs="*", default=[100, 1000])
    parser.add_argument("--step", choices=["parse", "floor", "store"], help=argparse.SUPPRESS)
    parser.add_argument("--file", type=Path, help=argparse.SUPPRESS)
    chosen = parser.parse_args()
    if chosen.step:
        print(
            json.dumps({"parse": parse, "floor": floor, "store": store}[chosen.step](chosen.file))
        )
        return
    print(
        "| export | text | messages | parse | import | ratio | bare FTS5 | peak memory | record |"
    )
    print("|---" * 9 + "|")
    for megabytes in chosen.megabytes:
        with tempfile.TemporaryDirectory() as folder:
            share = write_export(path := Path(folder, "conversations.json"), megabytes)
            steps = ("parse", "store", "floor", "parse")
            before, stored, least, after = (in_a_process(step, path) for step in steps)
        parsing = (before["seconds"] + after["seconds"]) / 2
        print(
            f"| {megabytes:,} MB | {share:.0%} | {stored['count']:,} | {parsing:.1f} s "
            f"| {stored['seconds']:.1f} s | {stored['seconds'] / parsing:.1f}× "
            f"| {least['seconds'] / parsing:.1f}× "
            f"| {stored['peak']:.0f} MB | {stored['size']:,.0f} MB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
