"""The Chat tab. It is fed by `live/chat_view.py`, and acts through `routes/chat.py`."""

from ..page import TabPage

TITLE, ORDER = "Chat", 0


def build(page: TabPage) -> None:
    page.widget("chat")
