"""The Logs tab. It is fed by `live/logs_view.py`."""

from ..page import Page

TITLE, ORDER = "Logs", 80


def build(page: Page) -> None:
    page.widget("logs")
