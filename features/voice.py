"""Reads the agent's words aloud."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from ..config.errors import EverthreadError, InputError
from ..config.health import Check
from ..config.paths import Home
from ..config.settings import Settings
from ..memory.sentences import sentence_spans
from ..models.voice import LOCAL_VOICE, as_voice_note, check_local, is_served, synthesize
from ..nodes import events
from ..record.incoming import Attachment
from .feature import Feature

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_SENTENCE_CHARS = 300
_NOTE_CHARS = 3_000
_ADDRESS = re.compile(r"https?://(?:www\.)?([^/\s]*[^/\s.,;:!?)])(?:\S*[^\s.,;:!?)])?")
_PICTURES = re.compile("[\u2600-\u27bf\ufe0f\U0001f000-\U0001faff]")
_UNFINISHED_LINK = re.compile(r"!?\[[^\]\n]*(?:\](?:\([^)\s]*)?)?\Z")


@dataclass(frozen=True)
class SpokenSentence:
    """One sentence, with a recording of it."""

    text: str
    sound: bytes


class Voice(Feature):
    """Speaks by the `[voice]` settings, as `agent.voice`."""

    async def read(self, markdown: str) -> AsyncIterator[SpokenSentence]:
        """A text, a sentence at a time."""
        for sentence in spoken_sentences(markdown):
            yield await self._speak(sentence)

    async def follow(self, turn: asyncio.Queue[events.Event]) -> AsyncIterator[SpokenSentence]:
        """A turn's reply, each sentence as soon as it is written. Raises what ends it early."""
        text, said, is_over = "", list[str](), False
        while True:
            sentences = spoken_sentences(text, is_whole=is_over)
            while said[: len(sentences)] != sentences[: len(said)]:  # The model began again.
                said.pop()
            if turn.empty() and len(sentences) > len(said):
                said.append(sentences[len(said)])
                yield await self._speak(said[-1])
                continue
            if is_over:
                return
            news = [await turn.get()]
            while not turn.empty():
                news.append(turn.get_nowait())
            for event in news:
                match event:
                    case events.Text():
                        text += event.text
                    case events.Restarted():
                        text = event.text
                    case events.ToolCalled():
                        text += "\n\n"
                    case events.Finished(reply):
                        is_over = True
                        if reply.approvals:
                            text += "\n\nI need your approval to go on."
                        elif not text.strip():
                            text = reply.text
                    case events.Failed(error):
                        raise error

    def note(self, markdown: str) -> Attachment:
        """A text as a voice note. Of a long one, the first minutes."""

        async def recordings() -> list[bytes]:
            return [each.sound async for each in self.read(markdown[:_NOTE_CHARS])]

        if not (sounds := self.context.loop.run(recordings())):
            raise InputError("There is nothing in it to read aloud.")
        try:
            return Attachment("voice.ogg", as_voice_note(sounds))
        except InputError:
            raise EverthreadError("the voice server's sound cannot be read") from None

    async def _speak(self, sentence: str) -> SpokenSentence:
        chosen = self.context.config.current().voice
        return SpokenSentence(sentence, await synthesize(chosen, sentence))

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterable[Check]:
        chosen = settings.voice
        if is_served(chosen):
            return [Check("voice", "ok", f"by the server at {chosen.base_url or 'OpenAI'}")]
        try:
            check_local(chosen)
        except EverthreadError as error:
            is_asked_for = chosen.name or settings.telegram.voice_replies
            return [Check("voice", "fault" if is_asked_for else "note", str(error))]
        return [Check("voice", "ok", f"{chosen.name or LOCAL_VOICE}, on this machine")]


def spoken_sentences(markdown: str, *, is_whole: bool = True) -> list[str]:
    """What is said for a text: no markup, code blocks or emoji, and of an address only its host.

    Of a text that is still being written, only the sentences that are sure to be finished.
    """
    if not is_whole:
        markdown = _UNFINISHED_LINK.sub("", markdown)
    lines = []
    for block in _parser().parse(markdown):
        words = ""
        for token in block.children or ():
            if token.type in ("text", "code_inline"):
                words += token.content
            elif token.type.endswith("break") or token.content.startswith("<br"):
                words += "\n"
        lines.append(re.sub(r"[*_]+", " ", _PICTURES.sub("", _ADDRESS.sub(r"\1", words))))
    text = "\n".join(lines)
    found = [" ".join(text[start:end].split()) for start, end in sentence_spans(text)]
    pieces = [
        piece.strip()
        for sentence in found
        for piece in re.findall(
            rf".{{1,{_SENTENCE_CHARS}}}(?:\s|$)|.{{{_SENTENCE_CHARS}}}", sentence
        )
        if any(map(str.isalnum, piece))
    ]
    is_finished = is_whole or markdown.endswith("\n\n")
    return pieces if is_finished else pieces[:-1]


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable(["table", "strikethrough"])
