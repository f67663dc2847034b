"""How often a reply is put back for claiming an action, and what the check costs.

python -m benchmarks.claims LABELLED.txt [HISTORY.jsonl ...] [--show]

Every reply of the assistant's in a history counts as an ordinary one.
"""

import json
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from everthread.config.sections import RecallSettings
from everthread.models.encoders import Embedder
from everthread.nodes.act.claims import ClaimFinder


def exchanges(path: Path) -> Iterator[tuple[str, str, str]]:
    """The kind, the message and the reply."""
    lines = [each for each in path.read_text(encoding="utf-8").split("\n") if each]
    if path.suffix == ".txt":
        for line in lines[1:]:
            kind, message, reply = line.replace("\\n", "\n").split(" | ")
            yield kind, message, reply
        return
    for said, answer in pairwise(map(json.loads, lines)):
        if answer["speaker"] == "assistant":
            yield "history", said["text"], answer["text"]


def main() -> None:
    embedder = Embedder.of(RecallSettings())
    finder = ClaimFinder(embedder)
    finder.invites_action("Warming up.")
    finder.has_claim("Warming up.")
    results: dict[str, list[tuple[bool, bool]]] = defaultdict(list)
    messages, replies = [], []
    for path in (Path(each) for each in sys.argv[1:] if each != "--show"):
        for kind, message, reply in exchanges(path):
            began = time.process_time()
            is_read = finder.invites_action(message)
            judged = time.process_time()
            is_put_back = is_read and finder.has_claim(reply)
            messages.append(judged - began)
            if is_read:
                replies.append(time.process_time() - judged)
            results[kind].append((is_read, is_put_back))
            if "--show" in sys.argv and is_put_back != (kind == "claim"):
                print(f"{kind}, read {is_read}: {message[:100]!r} {reply[:200]!r}")
    for kind, each in results.items():
        read, put_back = map(sum, zip(*each, strict=True))
        print(f"{kind}: of {len(each)}, {read} read and {put_back} put back")
    for name, seconds in (("message", messages), ("reply that is read", replies)):
        print(f"median CPU for a {name}: {statistics.median(seconds) * 1e3:.0f} ms")


main()
