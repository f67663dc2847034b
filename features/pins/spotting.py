"""Finds the sentences to pin in the owner's messages, with the embedder and no chat model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import regex

from ...memory.classifier import SentenceClassifier
from ...memory.confidences import confided_spans
from ...memory.erasure.words import Span, overlaps
from ...memory.passed_on import FIRST_PERSON, passed_on_spans
from ...memory.search.cues import QUESTION_MARKS
from ...memory.search.discretion import Discretion, may_hold_code
from ...memory.secrets import holds_secret
from ...memory.sentences import sentence_spans
from ...models.encoders import Embedder
from ...models.onnx_model import Floats
from .tables import TOPICS, Topic

SENTENCE_CHARS = 400

# A false pin costs a line of the prompt, and a missed allergy much more.
_LEAST, _LEAST_HEALTH = 0.5, 0.35
_LEAST_BEFORE_HEALTH = 0.08
"""One sentence often tells what happened to whom, and the next names the medicine."""
_LEAST_QUESTION = 0.8
_LEAST_RELAY = 0.5
# A vector tells the subject of a sentence, and names or details drown out its telling word.
_CUES: dict[Topic, regex.Pattern[str]] = {
    "health": regex.compile(
        r"(?i)all?[eé]rg|anaph[yi]la|anafila|epipen|аллерг|过敏|アレルギ|알레르기"
    ),
    "instruction": regex.compile(
        r"(?i)^(?:(?:and|please|also),? )*(?:always|never|don['’]?t ever|всегда|никогда не) "
        r"|from now on|a partir de ahora|en adelante|ab jetzt|désormais|впредь|从现在起"
    ),
    "identity": regex.compile(
        r"(?i)(?:^|\bi['’]?m )married to|\b(?:i|we) live (?:at|in)\b|\bmy name is"
        r"|\b(?:i|we)(?:['’]ve| have)?(?: just)? moved (?:to|into)\b|mudado a|umgezogen|переехал"
        r"|me llamo|ich heiße|je m['’]appelle|меня зовут|我叫"
    ),
}
_LEAST_CUED = 0.2
# Its vector tells the subject, so a pin would put in every prompt just what is to be forgotten.
_ASKS_ERASURE = regex.compile(
    r"(?i)(?:(?:and|please|pls|ok|now|stp),? )*(?:forget|erase|oubliez?|effacez?|vergiss|olvida"
    r"|забудь|сотри)\b"
)
_PHRASE_WORDS, _PHRASE_BYTES = 2, 24
_QUOTED = regex.compile(
    r"\"[^\"]*\"|“[^”]*”|„[^“”]*[“”]|«[^»]*»|»[^«]*«|「[^」]*」|(?<!\w)['‘](?:[^'’\n]|\b['’]\b)*['’](?!\w)"
)
_CODE_BLOCK = regex.compile(r"```.*?(?:```|\Z)", regex.DOTALL)
_CLAUSE = regex.compile(r"(?<=^|[,;，] ?| and | but )[^ ](?:(?! and | but )[^,;，])*")
_BARE_QUESTION_WORDS = 7
_HELPER = r"(?:am|are|is|was|were|do|does|did|have|has|can|could|should|will|would)"
_SUBJECT = r"(?:i|we|my|our|he|she|they|it|there)"
# In a chat, most questions have no question mark.
_OPENS_QUESTION = regex.compile(
    r"(?i)(?:(?:and|so|ok|hey|hi|btw|also) )*(?:(?:what|where|who|when|how)['’]?s"
    rf"|(?:what|where|who|when|why|how|which) {_HELPER}|how (?:old|many|much|long|often)"
    rf"|(?:what|which) \w+ {_HELPER} {_SUBJECT}|(?:do|have|will) (?:i|we)"
    rf"|(?:am|are|is|was|were|does|did|has|can|could|should) {_SUBJECT}"
    r"|wo|wer|где|кто|сколько|d[oó]nde|qui[eé]n|cu[aá]l|cu[aá]nt[oa]s?|où)\b"
)
_NEXT_CLAUSE = regex.compile(r"[,;，、] ?| (?:and|but) ")
_HEADING = regex.compile(r"^#+ |^[^,;.]*[:：]$")
_COLON = regex.compile(r":(?=\s|$)|：")


@dataclass(frozen=True)
class Spotted:
    """A sentence that is worth a pin."""

    span: Span
    topic: Topic
    probability: float
    """That it belongs to any of the topics."""


class Spotter:
    """The classifier of pins. Its methods raise `ModelError` if the embedder fails."""

    def __init__(self, embedder: Embedder, discretion: Discretion) -> None:
        self._embedder, self._discretion = embedder, discretion
        self._classifier = SentenceClassifier(embedder, Path(__file__).with_name("examples.md"))

    def topic_of(self, text: str) -> Topic:
        """The likeliest topic of a text that is pinned in any case."""
        odds = self._classifier.classify([text])
        return max(TOPICS, key=lambda topic: odds[topic][0])

    def spot(self, texts: Sequence[str], known: Mapping[str, Floats]) -> list[list[Spotted]]:
        """For each message, its writer's own sentences that are worth a pin and are no secret.

        `known` has the vectors of texts that need not be embedded again.
        """
        spans = [self._own_sentences(text) for text in texts]
        said = [[text[a:b] for a, b in own] for text, own in zip(texts, spans, strict=True)]
        if new := [*dict.fromkeys(each for own in said for each in own if each not in known)]:
            known = {**known, **dict(zip(new, self._embedder.embed(new), strict=True))}
        return [
            self._worth_a_pin(own, words, np.stack([known[each] for each in words])) if own else []
            for own, words in zip(spans, said, strict=True)
        ]

    def _worth_a_pin(self, spans: list[Span], said: list[str], vectors: Floats) -> list[Spotted]:
        odds = self._classifier.classify_vectors(vectors)
        health, found = odds["health"], []
        for row, is_secret in enumerate(self._discretion.are_secret(said, vectors)):
            if is_secret and may_hold_code(said[row]):
                continue
            if is_secret:  # What follows a confidence tells more of it.
                break
            # A sentence may be split between two topics, as "my son has asthma" is.
            total = sum(float(odds[topic][row]) for topic in TOPICS)
            topic: Topic = max(TOPICS, key=lambda each: odds[each][row])
            is_question = said[row].endswith(QUESTION_MARKS) or _opens_question(said[row])
            if (is_question and _is_bare(said[row])) or _HEADING.search(said[row]):
                continue
            following = float(health[row + 1]) if row + 1 < len(said) else 0.0
            cued: list[Topic] = [
                each
                for each, cue in _CUES.items()
                if odds[each][row] >= _LEAST_CUED and cue.search(said[row])
            ]
            is_owners_aside = is_question and FIRST_PERSON.search(said[row]) and total >= _LEAST
            if cued and (is_owners_aside or not is_question):
                found.append(Spotted(spans[row], cued[0], 1.0))
            elif topic != "instruction" and _ASKS_ERASURE.match(said[row]):
                continue
            elif health[row] >= (_LEAST_QUESTION if is_question else _LEAST_HEALTH):
                found.append(Spotted(spans[row], "health", total))
            elif total >= (_LEAST_QUESTION if is_question else _LEAST):
                found.append(Spotted(spans[row], topic, total))
            elif following >= _LEAST and health[row] >= _LEAST_BEFORE_HEALTH and not is_question:
                found.append(Spotted(spans[row], "health", following))
        return found

    def _own_sentences(self, text: str) -> list[Span]:
        """The sentences outside quotations and confidences, up to someone else's text."""
        foreign = [*passed_on_spans(text), *(each.span() for each in _CODE_BLOCK.finditer(text))]
        foreign += (each.span() for each in _QUOTED.finditer(text) if not _is_phrase(each[0]))
        foreign += confided_spans(text)
        spans = [span for span in sentence_spans(text) if not overlaps(span, foreign)]
        leads = {
            start: text[start : colon.start()]
            for start, stop in spans
            if (colon := _COLON.search(text, start, stop))
        }
        if leads:
            relays = self._classifier.classify(list(leads.values()))["relay"] >= _LEAST_RELAY
            end = min(
                (at for at, is_relay in zip(leads, relays, strict=True) if is_relay),
                default=len(text),
            )
            spans = [span for span in spans if span[0] < end]
        spans = [part for span in spans for part in _without_codes(text, span)]
        return [(start, stop) for start, stop in spans if 4 <= stop - start <= SENTENCE_CHARS]


def _opens_question(sentence: str) -> bool:
    """Whether it is a question and no more, by the first words of each clause."""
    return all(map(_OPENS_QUESTION.match, _NEXT_CLAUSE.split(sentence)))


def _is_bare(question: str) -> bool:
    """Whether it, or each question in it, is too short to state anything beside what it asks."""
    parts = _NEXT_CLAUSE.split(question) if _opens_question(question) else [question]
    return all(
        len(each.split()) <= _BARE_QUESTION_WORDS and not regex.search("[,;，、]", each)
        for each in parts
    )


def _without_codes(text: str, span: Span) -> list[Span]:
    """The sentence or, if it gives a code away, its other clauses."""
    start, sentence = span[0], text[span[0] : span[1]]
    if not (holds_secret(sentence) and may_hold_code(sentence)):
        return [span]
    clauses = (each for each in _CLAUSE.finditer(sentence) if not may_hold_code(each[0]))
    return [(start + each.start(), start + each.end()) for each in clauses]


def _is_phrase(quoted: str) -> bool:
    """Whether it only names some words, such as a nickname or a sign-off, and states nothing."""
    return len(quoted.split()) <= _PHRASE_WORDS and len(quoted.encode()) <= _PHRASE_BYTES
