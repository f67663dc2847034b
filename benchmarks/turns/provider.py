"""The scripted model, in a process of its own so that its time is not counted as ours."""

import json
import multiprocessing
import time
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from multiprocessing.connection import Connection
from typing import Any

from scripted import ScriptedModel, numbered_lines, summarise, text_of

from everthread.models.tokens import count_tokens

OBSERVER_SECONDS = 3.0
"""As slow as a real model."""

Request = dict[str, Any]


def observe(request: Request) -> str:
    """About a fifth of the length, as the prompt asks."""
    words = sum(len(text.split()) for _, text in numbered_lines(request))
    return summarise(request, group=max(1, len(numbered_lines(request)) * 100 // words), words=20)


def reflect(request: Request) -> str:
    """Half the length."""
    return summarise(request, group=2, words=20)


def _serve(replies: list[str], observer_seconds: float, pipe: Connection) -> None:
    server, next_reply = ScriptedModel(keep_requests=False), cycle(replies)
    sizes: list[tuple[int, int]] = []
    last = ""

    def chat(request: Request) -> str:
        nonlocal last
        text = json.dumps(request.get("tools")) + text_of(request)
        shared = bisect_left(range(len(last)), True, key=lambda n: text[: n + 1] != last[: n + 1])
        sizes.append((count_tokens(text), count_tokens(text[shared:])))
        last = text
        return next(next_reply)

    def slowly_observe(request: Request) -> str:
        time.sleep(observer_seconds)
        return observe(request)

    server.default |= {"chat": chat, "observe": slowly_observe, "reflect": reflect}
    pipe.send(server.url)
    pipe.recv()
    pipe.send(sizes)


@contextmanager
def provider(
    replies: list[str], observer_seconds: float = OBSERVER_SECONDS
) -> Iterator[tuple[str, list[tuple[int, int]]]]:
    """Its URL, and a list that ends up with each request's tokens: all, and those that are new."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(
        target=_serve, args=(replies, observer_seconds, theirs), daemon=True
    )
    process.start()
    sizes: list[tuple[int, int]] = []
    yield ours.recv(), sizes
    ours.send("stop")
    sizes += ours.recv()
    process.join()
