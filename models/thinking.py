"""Tells a reply from the reasoning that some servers leave in it, between <think> tags."""

from .chat import Delta

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkingSplitter:
    """Takes a reply piece by piece. Only a tag at the very start counts: later ones are content."""

    def __init__(self, on_delta: Delta) -> None:
        self._on_delta = on_delta
        self._held = ""
        self._place = "start"
        self._text: list[str] = []

    def feed(self, piece: str) -> None:
        self._held += piece
        if self._place == "start":
            start = self._held.lstrip()
            if start.startswith(_OPEN):
                self._place, self._held = "thinking", start.removeprefix(_OPEN)
            elif not _OPEN.startswith(start):
                self._place = "reply"
        if self._place == "thinking":
            thought, closed, rest = self._held.partition(_CLOSE)
            if closed:
                self._place = "reply"
            else:  # The end may be the first half of the closing tag.
                thought, rest = thought[: -len(_CLOSE)], thought[-len(_CLOSE) :]
            self._held = rest
            if thought:
                self._on_delta("reasoning", thought)
        if self._place == "reply":
            self._release()

    def finish(self) -> str:
        """The whole reply, without reasoning."""
        if self._place != "thinking":
            self._release()
        return "".join(self._text)

    def _release(self) -> None:
        text, self._held = self._held if self._text else self._held.lstrip(), ""
        if text:
            self._text.append(text)
            self._on_delta("text", text)
