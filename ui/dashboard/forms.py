"""What the dashboard's routes are given, and what they answer with."""

import itertools
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Form, Request
from fastapi.requests import HTTPConnection
from fastapi.responses import HTMLResponse
from pydantic import TypeAdapter, ValidationError

from ...agent import Agent
from ...config.errors import InputError
from ...config.limits import NAME_CHARS
from .advice import in_page_words
from .live.hub import TurnHub
from .markup import render


def _hub(request: HTTPConnection, agent: str = "") -> TurnHub:
    return request.app.state.agents.hub(agent)


CurrentHub = Annotated[TurnHub, Depends(_hub)]


async def _agent(hub: CurrentHub, request: Request) -> AsyncIterator[Agent]:
    yield hub.agent
    if request.method == "POST":  # Any form may have changed what the open pages show.
        hub.changed()


CurrentAgent = Annotated[Agent, Depends(_agent)]
FormField = Annotated[str, Form()]
FormChoice = Annotated[Any, Form()]  # The agent checks it, and says what the choices are.


def _kept(keep: FormField = "[]") -> list[str]:
    try:
        return TypeAdapter(list[str]).validate_json(keep)
    except ValidationError:
        raise InputError("The ticks could not be read. Reload the page.") from None


KeptRows = Annotated[list[str], Depends(_kept)]
"""The rows that the owner has unticked in a list of what is to be erased."""


@dataclass(frozen=True)
class Undo:
    """The action that takes another back: its route under /ui, and its fields."""

    path: str
    fields: Mapping[str, object]


@dataclass(frozen=True)
class FormResult:
    """The answer to a form."""

    say: str = ""
    thread: str | None = None
    """The thread to open."""
    agent: str | None = None
    """The agent to switch to."""
    sheet: str | None = None
    """HTML to show in a dialog, in place of the form if that was in one."""
    go: str | None = None
    """The address of the view to open."""
    undo: Undo | None = None
    """It is offered beside what is said."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "say", in_page_words(self.say))


def fragment(template: str, **values: Any) -> HTMLResponse:
    return HTMLResponse(render(template, **values))


def unused_name(agent: Agent, stem: str) -> str:
    """A name for a new thread."""
    taken, stem = {each.name for each in agent.threads.all()}, stem[: NAME_CHARS - 10]
    names = (f"{stem} {number}" if number > 1 else stem for number in itertools.count(1))
    return next(name for name in names if name not in taken)


def as_typed(text: str) -> str:
    """A field's text with its own line breaks, each of which a browser sends as CR LF."""
    return text.replace("\r\n", "\n")
