"""Everthread, asked each question as a turn, with the scripted model behind it."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from everthread.agent import Agent, Failed, Recalled
from everthread.config.editing import update_settings
from everthread.config.paths import Home
from everthread.models.tokens import count_tokens

from .data import History, Shown
from .measure import ROOT

sys.path.append(str(ROOT / "tests" / "support"))
from scripted import ScriptedModel, text_of

_NO_QUESTION = "Hello"


class Turns:
    def __init__(self, agent: Agent, model: ScriptedModel, empty_tokens: int = 0) -> None:
        self._agent, self._model, self._threads = agent, model, count()
        self._empty = empty_tokens

    def store(self, history: History) -> None:
        self._agent.memory.import_file(history.path)
        self._agent.memory.recall("What happened to the warm-up question?")

    def first_request(self, question: str) -> Shown:
        """Its tokens are memory's: the request's, less those of one on an empty home."""
        self._agent.memory.upkeep.wait()
        self._model.requests.clear()
        start, seconds = time.process_time(), 0.0
        for event in self._agent.stream(question, thread=f"question-{next(self._threads)}"):
            if isinstance(event, Recalled):
                seconds = time.process_time() - start
            elif isinstance(event, Failed):
                raise event.error
        text = text_of(self._model.asked()[0])
        return Shown(text, count_tokens(text) - count_tokens(question) - self._empty, seconds)


@contextmanager
def everthread(folder: Path) -> Iterator[Turns]:
    model = ScriptedModel()
    settings = {"timezone": "UTC", "model.name": "scripted", "model.base_url": model.url}
    try:
        for name in ("empty", "home"):
            update_settings(Home(folder / name), settings)
        with Agent.open(folder / "empty", background=False) as agent:
            empty = Turns(agent, model).first_request(_NO_QUESTION).tokens
        with Agent.open(folder / "home", background=False) as agent:
            yield Turns(agent, model, empty)
    finally:
        model.stop()
