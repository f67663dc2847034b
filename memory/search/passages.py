"""What is shown of a hit: whole sentences around the match, and a neighbour where it needs one."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise

from sqlalchemy import Connection, bindparam

from ...config.errors import ModelError
from ...models.tokens import count_tokens, head_within
from ...record.items import SELECT_ITEMS, Item, load_item
from ...record.schema import items
from ..classifier import SentenceClassifier
from ..index.vectors import Span
from ..sentences import sentence_spans
from .cues import QUESTION_MARKS
from .query import Query

_NEIGHBOUR_TOKENS = 60
_SHORT_TOKENS = 10
# A longer message makes sense without the assistant's question before it.
_ANSWER_TOKENS = 25
_LONGEST_SENTENCE = 400
_SAME_EXCHANGE = timedelta(hours=12)
_PLEASANTRY = 0.6

_NEXT = SELECT_ITEMS.where(
    items.c.thread_id == bindparam("thread"),
    items.c.position == bindparam("position"),
    ~items.c.replaced,
)


@dataclass(frozen=True)
class Excerpter:
    """Cuts the passages for one query's hits."""

    db: Connection
    query: Query
    classifier: SentenceClassifier

    def passage(self, item: Item, match: Sequence[int], tokens: int) -> list[tuple[Item, Span]]:
        """About `tokens` of the item around `match`, with the neighbours that it needs."""
        text = item.text or ""
        # Cutting off a little saves nothing, and may lose the point.
        room = item.tokens if item.tokens <= tokens * 4 // 3 else tokens
        sentences = sentences_of(text)
        chosen = _around(text, sentences, match, room)
        if item.role == "assistant" and (idle := self._pleasantries(text, sentences, chosen)):
            chosen = _around(text, [each for each in sentences if each not in idle], match, room)
        start, stop = chosen[0][0], chosen[-1][1]
        passage = [(item, _trimmed(text, start, stop))]
        if item.kind == "message":
            before = self._before(item) if start == 0 else []
            passage = before + passage + (self._after(item) if stop == len(text) else [])
        return passage

    def _pleasantries(self, text: str, sentences: list[Span], chosen: list[Span]) -> set[Span]:
        """The greeting and the closing lines of a reply, if the excerpt would show them."""
        idle: set[Span] = set()
        for edge in (sentences[:2], sentences[:-4:-1]):
            if set(edge).isdisjoint(chosen):
                continue
            for span in edge:
                if len(idle) + 1 == len(sentences) or not self._is_pleasantry(text[slice(*span)]):
                    break
                idle.add(span)
        return idle

    def _is_pleasantry(self, sentence: str) -> bool:
        if any(map(str.isdigit, sentence)):
            return False
        try:
            return bool(self.classifier.classify([sentence])["pleasantry"][0] > _PLEASANTRY)
        except ModelError:  # The semantic arm has reported it.
            return False

    def _before(self, item: Item) -> list[tuple[Item, Span]]:
        """The end of the message before, if this one answers it or says little by itself."""
        before = item.parent_id and load_item(self.db, item.parent_id)
        if not before or not (text := before.text):
            return []
        room = _NEIGHBOUR_TOKENS
        if before.role == "assistant":
            if item.tokens > _ANSWER_TOKENS or (item.text or "").endswith(QUESTION_MARKS):
                return []
            room = 0
        sentences = sentences_of(text)
        start = _around(text, sentences, sentences[-1], room)[0][0]
        asks = any(mark in text[start:] for mark in QUESTION_MARKS)
        if not (asks or item.tokens <= _SHORT_TOKENS) or not self._adjoins(item, before):
            return []
        # "Shall I book it?" reads like a closing offer, but a bare "yes" means nothing without it.
        is_bare = asks and item.tokens <= _SHORT_TOKENS // 2
        if before.role == "assistant" and not is_bare and self._is_pleasantry(text[start:]):
            return []
        return [(before, (start, len(text)))]

    def _after(self, item: Item) -> list[tuple[Item, Span]]:
        """The start of a person's answer to it. The assistant's must earn a place of its own."""
        if not (item.text or "").rstrip().endswith(QUESTION_MARKS):
            return []
        place = {"thread": item.thread_id, "position": (item.position or 0) + 1}
        row = self.db.execute(_NEXT, place).first()
        if not row or (after := Item(*row)).role == "assistant" or not self._adjoins(item, after):
            return []
        sentences = sentences_of(text := after.text or "")
        stop = _around(text, sentences, sentences[0], _NEIGHBOUR_TOKENS)[-1][1]
        return [(after, _trimmed(text, 0, stop))]

    def _adjoins(self, item: Item, neighbour: Item) -> bool:
        close = abs(item.time - neighbour.time) <= _SAME_EXCHANGE
        return close and bool(self.query.compiled_scope.keep(self.db, [neighbour.id]))


def sentences_of(text: str) -> list[Span]:
    """Spans that cover the text, one a sentence or line. An endless one is cut between words."""
    ends = sorted({0, len(text), *(start for start, _ in sentence_spans(text)[1:])})
    spans = []
    for start, stop in pairwise(ends):
        while stop - start > _LONGEST_SENTENCE:
            head = head_within(text[start : start + _LONGEST_SENTENCE], _LONGEST_SENTENCE // 4)
            cut = start + (head.rfind(" ", len(head) // 2) + 1 or len(head))
            spans.append((start, cut))
            start = cut
        spans.append((start, stop))
    return spans or [(0, 0)]


def _around(text: str, sentences: list[Span], match: Sequence[int], tokens: int) -> list[Span]:
    """The sentences of the match, and then those on either side until there are `tokens`."""
    within = [at for at, span in enumerate(sentences) if span[1] > match[0] and span[0] < match[1]]
    nearest = 0 if match[1] <= sentences[0][0] else len(sentences) - 1
    first, last = (within[0], within[-1]) if within else (nearest, nearest)
    while count_tokens(text[sentences[first][0] : sentences[last][1]]) < tokens:
        can_go_on = last + 1 < len(sentences)
        # What follows finishes the thought more often than what goes before.
        if can_go_on and (
            not first or sentences[last][1] - match[1] <= 2 * (match[0] - sentences[first][0])
        ):
            last += 1
        elif first:
            first -= 1
        else:
            break
    return sentences[first : last + 1]


def _trimmed(text: str, start: int, stop: int) -> Span:
    return start, stop if stop == len(text) else start + len(text[start:stop].rstrip())
