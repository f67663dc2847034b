"""Tells which words of a text state a fact, and which phrases give that fact away anywhere."""

import calendar
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import regex

from ..index.terms import is_unspaced, subject_terms, telling_terms
from .words import PlacedWord, Span, joined_numbers, merged, overlaps, words_of

# A full stop ends no sentence before a small letter or a digit, or after a title such as "Dr."
_SENTENCE = regex.compile(
    r"\S.*?(?:(?<!\b\p{Lu}\p{Ll}?)[.!?…]+[\"'”’)*]*(?=\s+[^\s\p{Ll}\d])|[。！？]+|$)",
    regex.MULTILINE,
)
# Unless its writer uses no capitals. Then only a short word, which may be an abbreviation, goes on.
_SMALL_SENTENCE = regex.compile(
    r"\S.*?(?:(?:(?<=\p{L}{5}|\d{3})(?<!approx)\.|[!?])(?=\s+\p{Ll})|$)"
)
_CLAUSE = regex.compile(
    r"\S.*?(?:(?=[,;:.!?]+(?:\s|$)|\s\p{Pd}\s|[，；。！？])|$)", regex.MULTILINE
)
_ADDRESS = regex.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_YEAR_OR_AMOUNT = regex.compile(r"(19|20)\d\d|\d{1,3}|\d{1,2}0+")
_QUANTITY = regex.compile(r"([\d\W_]+)\p{Ll}{0,3}")
DATE = regex.compile(r"\b(?:\d{4}-\d\d-\d\d|\d\d?([/.])\d\d?\1(?:19|20)\d\d)\b")
CALENDAR = {*calendar.month_name, *calendar.month_abbr, *calendar.day_name}
_OWNER = {"owner", "user"}
_NAME_WEIGHT = 3
_VERBATIM_WORDS = 6


@dataclass(frozen=True)
class StatedFact:
    """A fact, as one of its sources states it."""

    fact: str
    evidence: Span | None = None
    """Where the source states it, if that was noted when the fact was learned."""

    @property
    def terms(self) -> set[str]:
        return telling_words(self.fact) - _OWNER

    def place_in(self, text: str, words: Sequence[PlacedWord]) -> list[Span]:
        """The evidence, or else the clauses of the sentences that have most of the fact's words."""
        if self.evidence:
            return [self.evidence]
        # A name or a number tells more than an ordinary word of which sentence is meant.
        weights = dict.fromkeys(self.terms, 1)
        for word in words_of(self.fact)[1:]:
            if not self.fact[word.start].islower():
                weights |= dict.fromkeys(word.terms & weights.keys(), _NAME_WEIGHT)
        if not (shared := [word for word in words if not word.terms.isdisjoint(weights)]):
            return [(0, len(text))]
        within = [[w for w in shared if a <= w.start < b] for a, b in sentences(text)]
        found_terms = ({term for word in found for term in word.terms} for found in within)
        scores = [sum(weights.get(term, 0) for term in terms) for terms in found_terms]
        best = [
            found for found, score in zip(within, scores, strict=True) if score * 2 > max(scores)
        ]
        spans = [(found[0].start, found[-1].stop) for found in best]
        return [each.span() for each in _CLAUSE.finditer(text) if overlaps(each.span(), spans)]


def stating(text: str, going: StatedFact, staying: Collection[StatedFact]) -> list[Span]:
    """The words that state one fact. Those that the text's other facts rest on are left out."""
    words = words_of(text)
    place = going.place_in(text, words)
    inside = [word for word in words if overlaps((word.start, word.stop), place)]
    needed = _needed(text, words, staying)
    if needed.isdisjoint(inside):
        return [_trimmed(span, inside) for span in place if _has_words(span, inside)]
    # The facts share a clause, so each free stretch is cut down to this fact's own words.
    terms, stretches = going.terms, _stretches(inside, needed)
    own = [[word for word in stretch if word.terms & terms] for stretch in stretches]
    if not any(own):  # It is said in other words: those that are no other fact's, if there are any.
        taken = [span for each in staying for span in each.place_in(text, words)]
        own = _stretches(inside, {w for w in inside if overlaps((w.start, w.stop), taken)})
    return [(found[0].start, found[-1].stop) for found in own or stretches if found]


def sentences_holding(text: str, found: list[Span], staying: Collection[StatedFact]) -> list[Span]:
    """The sentences around the spans, as far as the words that other facts rest on."""
    around = [span for span in sentences(text) if overlaps(span, found)]
    if not staying:
        return merged([*found, *around])
    words = words_of(text)
    needed = _needed(text, words, staying)
    places = [span for each in staying for span in each.place_in(text, words)]
    places = [span for span in places if not overlaps(span, found)]
    needed.update(word for word in words if overlaps((word.start, word.stop), places))
    inside = ([word for word in words if a <= word.start < b] for a, b in around)
    free = ((run[0].start, run[-1].stop) for each in inside for run in _stretches(each, needed))
    return merged([*found, *(span for span in free if overlaps(span, found))])


def paragraphs_about(text: str, cuts: Collection[Span]) -> list[Span]:
    """The paragraphs that lose words in several sentences. The rest of one would tell as much."""
    touched = [span for span in sentences(text) if overlaps(span, cuts)]
    paragraphs = (each.span() for each in regex.finditer(r"\S.*", text))
    return [each for each in paragraphs if sum(overlaps(one, [each]) for one in touched) > 1]


def joined(text: str, spans: Iterable[Span]) -> list[Span]:
    """The spans, with those made one that have only spaces or a comma between them."""
    ordered = merged(spans)
    gaps = [(first[1], last[0]) for first, last in pairwise(ordered)]
    return merged([*ordered, *((a, b) for a, b in gaps if not text[a:b].strip(" ,，"))])


def sentences(text: str) -> list[Span]:
    spans: list[Span] = []
    for each in _SENTENCE.finditer(text):
        parts = _SMALL_SENTENCE.finditer(text, *each.span()) if each[0][0].islower() else [each]
        spans += (part.span() for part in parts)
    return spans


def telling_words(text: str) -> set[str]:
    return {*subject_terms(text), *joined_numbers(text)}


def says_something(text: str) -> bool:
    return bool(telling_terms(text))


def key_phrases(texts: Iterable[str]) -> set[str]:
    """What means the same whoever writes it: a code, a long number, an address, a long statement.

    A name alone is none, since it is usually what the fact is about.
    """
    found: set[str] = set()
    for text in texts:
        words = words_of(text)
        found.update(_ADDRESS.findall(text))
        found.update(filter(_is_code, (text[word.start : word.stop] for word in words)))
        for run in _runs_of_names(text, words):
            if any(regex.search(r"\d", text[word.start : word.stop]) for word in run):
                found.update(text[first.start : last.stop] for first, last in pairwise(run))
        if len(words) >= _VERBATIM_WORDS:
            found.add(text[words[0].start : words[-1].stop])
    return found


def _is_common_number(term: str) -> bool:
    """Whether it is a year, or a short or round number, which many texts have by chance."""
    return bool(_YEAR_OR_AMOUNT.fullmatch(term))


def _is_code(word: str) -> bool:
    if DATE.fullmatch(word):
        return False
    if quantity := _QUANTITY.fullmatch(word):
        return not _is_common_number(regex.sub(r"\D", "", quantity[1]))
    return len(word) > 4 and bool(regex.search(r"\d", word))


def _runs_of_names(text: str, words: Sequence[PlacedWord]) -> Iterator[list[PlacedWord]]:
    """Names and numbers with only spaces between them, such as 12 Elm Street. Dates are none."""
    starts, run = {start for start, _ in sentences(text)}, list[PlacedWord]()
    for word in words:
        written = text[word.start : word.stop]
        is_name = written[0].isupper() and len(written) > 1 and word.start not in starts
        is_date = DATE.fullmatch(written) or regex.fullmatch(r"(19|20)\d\d", written)
        is_number = written[0].isdigit() and not is_date
        belongs = is_number or (is_name and written not in CALENDAR)
        if run and not (belongs and text[run[-1].stop : word.start].isspace()):
            yield run
            run = []
        if belongs:
            run.append(word)
    yield run


def _needed(
    text: str, words: Sequence[PlacedWord], facts: Collection[StatedFact]
) -> set[PlacedWord]:
    needed: set[PlacedWord] = set()
    for fact in facts:
        place = fact.place_in(text, words)
        terms = {term for term in fact.terms if len(term) > 1 or not is_unspaced(term)}
        needed.update(w for w in words if w.terms & terms and overlaps((w.start, w.stop), place))
    return needed


def _stretches(
    words: Sequence[PlacedWord], without: Collection[PlacedWord]
) -> list[list[PlacedWord]]:
    return [[*run] for is_out, run in groupby(words, without.__contains__) if not is_out]


def _has_words(span: Span, words: Sequence[PlacedWord]) -> bool:
    return overlaps(span, ((word.start, word.stop) for word in words))


def _trimmed(span: Span, words: Sequence[PlacedWord]) -> Span:
    inside = [word for word in words if overlaps(span, [(word.start, word.stop)])]
    return inside[0].start, inside[-1].stop
