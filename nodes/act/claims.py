"""Finds a reply's claim that something was done, in a turn that has called no tool.

The embedder judges, so it works in all of that model's languages and costs no request.
"""

import asyncio
import logging
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
import regex

from ...config.errors import ModelError
from ...memory.classifier import SentenceClassifier
from ...memory.search.cues import QUESTION_MARKS
from ...memory.sentences import sentence_spans
from ...models.chat import Delta, DeltaKind
from ...models.encoders import Embedder

log = logging.getLogger(__name__)

T = TypeVar("T")

STALL_SECONDS = 0.5
"""After this long with no new text, half a sentence is judged as it is."""

_LEAST_INVITING, _LEAST_CLAIM = 0.4, 0.55
_UNCHECKED = "A reply goes unchecked for false claims. %s"
_SPELLING = 1.2
_MESSAGE_CHARS, _SENTENCE_CHARS = 500, 300
_SENTENCES, _OPENING_CHARS = 6, 1_000
"""A report of an action is short, or opens the reply. What follows these streams unread."""
# A draft, a quotation, code or an essay begins: after a colon or a greeting, or with its own mark.
_NOT_OWN = regex.compile(
    r"(?<=[:：,，]\**)[ \t]*\n|(?<=[:：]\**\s*)[\"“„«»「'‘]"
    r"|^[ \t]*(?:>|#+ |```|~~~|---|[\"“„«»「])",
    regex.MULTILINE,
)
_QUOTED = regex.compile(r"\"[^\"]*\"?|„[^“”]*[“”]?|“[^”]*”?|«[^»]*»?|「[^」]*」?|`[^`]*`?")


class ClaimFinder:
    """The classifiers of messages and of replies. If the embedder fails, they find nothing."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder, here = embedder, Path(__file__).parent
        self._messages = SentenceClassifier(embedder, here / "message_examples.md", _SPELLING)
        self._sentences = SentenceClassifier(embedder, here / "claim_examples.md", _SPELLING)

    def invites_action(self, message: str, *, follows_calls: bool = False) -> bool:
        """Whether a reply that reports an action would mean one taken in this turn.

        Straight after a turn with calls, a message that asks for nothing is taken to be about them.
        """
        start = message[:_MESSAGE_CHARS]
        try:
            odds = self._messages.classify([start], self._embedder.embed_query(start)[np.newaxis])
        except ModelError as error:
            log.info(_UNCHECKED, error)
            return False
        telling = 0 if follows_calls else odds["telling"][0]
        return bool(odds["request"][0] + telling >= _LEAST_INVITING)

    def claims_among(self, sentences: Sequence[str]) -> list[str]:
        stated = [each for each in sentences if each and not each.endswith(QUESTION_MARKS)]
        try:
            odds = self._sentences.classify([each[:_SENTENCE_CHARS] for each in stated])["claim"]
        except ModelError as error:
            log.info(_UNCHECKED, error)
            return []
        return [each for each, odd in zip(stated, odds, strict=True) if odd >= _LEAST_CLAIM]

    def has_claim(self, reply: str) -> bool:
        return bool(self.claims_among([each for _, each in opening_of(reply)[0]]))


def opening_of(reply: str) -> tuple[list[tuple[int, str]], bool]:
    """The reply's own first sentences, each with its start, and whether no more can follow."""
    is_long, reply = len(reply) > _OPENING_CHARS, reply[:_OPENING_CHARS]
    foreign = _NOT_OWN.search(reply)
    own = reply[: foreign.start()] if foreign else reply
    own = _QUOTED.sub(lambda quoted: "\0" * len(quoted[0]), own)
    found = [(a, own[a:b].replace("\0", "").strip("*_ ")) for a, b in sentence_spans(own)]
    return found[:_SENTENCES], is_long or bool(foreign) or len(found) > _SENTENCES


class ClaimGuard:
    """Passes an answer's opening on a sentence at a time, and nothing from a claim onwards.

    Text is held because a voice and an API's stream cannot take words back.
    """

    def __init__(self, finder: ClaimFinder, relay: Delta) -> None:
        self._finder, self._relay = finder, relay
        self._text, self._sent = "", 0
        self._cleared, self._claimed = set[str](), set[str]()
        self._is_whole, self._grown = False, asyncio.Event()

    async def watch(self, answering: Awaitable[T]) -> tuple[T, bool]:
        """Judge what is given to `relay` meanwhile. Returns the result, and whether it claims."""
        reading = asyncio.create_task(self._read())
        try:
            result = await answering
            self._is_whole = True
            self._grown.set()
            return result, await reading
        finally:
            reading.cancel()

    def relay(self, kind: DeltaKind, text: str) -> None:
        if kind == "text":
            self._text += text
            self._grown.set()
            return
        if kind == "restart":
            self._text, self._sent = "", 0
        self._relay(kind, text)

    def release(self, end: int | None = None) -> None:
        """Pass on what is held: all of it, or up to this place."""
        if piece := self._text[self._sent : end]:
            self._sent += len(piece)
            self._relay("text", piece)

    async def _read(self) -> bool:
        while True:
            with suppress(TimeoutError):
                is_holding = self._sent < len(self._text)
                async with asyncio.timeout(STALL_SECONDS if is_holding else None):
                    await self._grown.wait()
            is_stalled = not self._grown.is_set()
            self._grown.clear()
            text, is_whole = self._text, self._is_whole
            sentences, is_past_opening = opening_of(text)
            end = len(text)
            if sentences and not (is_whole or is_past_opening or is_stalled):
                end = sentences.pop()[0]  # It may be unfinished.
            claims = await self._claims([each for _, each in sentences])
            if not claims and self._text.startswith(text):  # The model may have begun again.
                self.release(end)
            if is_whole:
                return claims
            if claims:
                await self._grown.wait()

    async def _claims(self, sentences: list[str]) -> bool:
        new = [each for each in sentences if each not in self._cleared]
        if new and self._claimed.isdisjoint(new):
            self._claimed.update(await asyncio.to_thread(self._finder.claims_among, new))
            self._cleared.update(set(new) - self._claimed)
        return not self._claimed.isdisjoint(new)
