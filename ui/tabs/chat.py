"""The Chat tab."""

from ..markup import empty
from ..page import Page

TITLE, ORDER = "Chat", 10


def build(page: Page) -> None:
    page.panel(empty("Nothing has been said yet."))
