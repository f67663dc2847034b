"""Tells a reply from the reasoning that some servers leave in it, between tags such as <think>."""

import re

from .chat import Delta

_TAG = re.compile(r"<(/?)(think|thinking|thought|reasoning|final)>")
_OPEN_TAG = re.compile(r"<(/?[a-z]{0,9}>?)?\Z")


class ThinkingSplitter:
    """Takes a reply piece by piece. A tag that the reply only talks about stays in it."""

    def __init__(self, on_delta: Delta) -> None:
        self._on_delta = on_delta
        self._held = ""
        self._text: list[str] = []
        self._thought: list[str] = []
        self._is_thinking = self._is_final = self._has_used_tags = False

    def feed(self, piece: str) -> None:
        self._held += piece
        self._split(is_last=False)

    def finish(self, *, is_whole: bool = True) -> str:
        """The reply without reasoning. If a whole one never closed its tag, all of it is reply."""
        self._split(is_last=True)
        if self._is_thinking and is_whole:
            self._is_thinking = False
            self._release("".join(self._thought))
        return "".join(self._text)

    def _split(self, *, is_last: bool) -> None:
        # What a tag means can depend on the character after it.
        while (tag := _TAG.search(self._held)) and (is_last or tag.end() < len(self._held)):
            before, self._held = self._held[: tag.start()], self._held[tag.end() :]
            self._release(before)
            if not self._is_markup(is_closing=bool(tag[1]), is_final=tag[2] == "final"):
                self._release(tag[0])
            self._has_used_tags = True
        partial = None if is_last else _OPEN_TAG.search(self._held)
        end = partial.start() if partial else len(self._held)
        ready, self._held = self._held[:end], self._held[end:]
        self._release(ready)

    def _is_markup(self, *, is_closing: bool, is_final: bool) -> bool:
        """Acts on a tag, unless it is part of the text."""
        ends_thinking = is_closing != is_final  # </think> or <final>
        if ends_thinking and (self._is_thinking or not self._text or self._follows_reasoning()):
            if self._text:
                thought, self._text = "".join(self._text), []
                self._on_delta("restart", "that was its reasoning")
                self._on_delta("reasoning", thought)
            self._is_thinking, self._is_final = False, is_final
        elif is_closing and is_final and self._is_final:
            self._is_final = False
        elif not (is_closing or self._text or self._is_thinking):
            self._is_thinking = True
        else:
            return False
        return True

    def _follows_reasoning(self) -> bool:
        """Some chat templates write the opening tag themselves, so that only the end is seen."""
        said = "".join(self._text)
        is_code = (said.count("`") + said.count("~~~")) % 2 == 1
        is_in_a_sentence = said[-1] in " \"'(" and self._held[:1] in " \"'),.;:?"
        return not (self._has_used_tags or is_code or is_in_a_sentence)

    def _release(self, text: str) -> None:
        if not (self._is_thinking or self._text):
            text = text.lstrip()
        if text:
            (self._thought if self._is_thinking else self._text).append(text)
            self._on_delta("reasoning" if self._is_thinking else "text", text)
