"""The five places, and how a view is declared in one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

PLACES = {
    "talk": "Talk",
    "today": "Today",
    "memory": "Memory",
    "files": "Files and apps",
    "settings": "Settings",
}

Draw = TypeVar("Draw", bound=Callable[..., str])


@dataclass(frozen=True)
class View:
    """One page of a place, at the address `/?page=<page>`."""

    page: str
    title: str
    """Its name among the place's views. With none, it is reached by links alone."""
    order: int
    live: bool
    """Whether it is drawn again after changes made elsewhere. After an erasure, any view is."""

    @property
    def place(self) -> str:
        return self.page.partition("/")[0]


class ViewRouter(APIRouter):
    """A module's views, and the routes that their forms post to."""

    def __init__(self) -> None:
        super().__init__(prefix="/ui")
        self.views: list[View] = []

    def view(
        self, page: str, title: str = "", *, order: int = 100, live: bool = True
    ) -> Callable[[Draw], Draw]:
        """Declare a function that returns a view's HTML. The address holds its arguments."""
        self.views.append(View(page, title, order, live))
        return self.get(f"/view/{page}", response_class=HTMLResponse, response_model=None)
