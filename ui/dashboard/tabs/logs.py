"""The Logs tab. It is fed by `live/views.py`."""

from ..page import TabPage

TITLE, ORDER = "Logs", 80


def build(page: TabPage) -> None:
    page.widget("logs")
