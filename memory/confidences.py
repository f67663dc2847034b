"""Finds where the owner says in so many words that something is told in confidence.

A sentence's vector tells its subject, and hardly that it was to be kept quiet.
"""

from collections.abc import Collection

import regex
from sqlalchemy import Connection, select

from ..record.database import select_in
from ..record.items import load_items
from ..record.schema import sources
from .sentences import sentence_spans

_OPENS = r"(?:^|[.!?,;:(\n]|\b(?:just|strictly|but|and|ok|so|also|btw|this|stays|is))\s?"
_ASKS_SECRECY = regex.compile(
    rf"(?<={_OPENS})\bbetween (?:us|ourselves|(?:you|u) and (?:me|i))\b(?! (?:we|and|both|all)\b)"
    r"(?!, we\b)"
    r"|\b(?:don['’]?t|do not) (?:tell|mention (?:it|this) to) "
    r"(?:any(?:one|body|1)|a soul|him|her|them|my \w+)\b(?! (?:how|when|where|to)\b)"
    r"|\bkeep (?:this|it|that) (?:to (?:your|ur)self|between us|(?:a )?secret|confidential)\b"
    r"|(?:^|\b(?:told|tell(?:s|ing)?|said|says?|this)\b[^.!?\n]{0,30} )in (?:strict )?confidence\b"
    r"|\b(?:haven['’]?t|have not) told any(?:one|body|1)\b"
    r"|\bthis is (?:private|confidential|a secret)(?=\s?[,:.]| but\b|$)"
    r"|\b(?:entre (?:nosotr[oa]s|nous)|unter uns|tra noi|между нами)(?=[,:])"
    r"|\b(?:no se lo digas a nadie|sag es niemandem|ne le dis à personne|никому не говори)"
    r"|别告诉(?:别人|任何人)|内緒だ",
    regex.IGNORECASE,
)
_MOVES_ON = regex.compile(
    r"(?i)\n\s*\n|(?<=[.!?\n]\s*)(?:(?:and |oh,? )?also|oh,? and|btw|by the way|anyway|p\.?s)\b"
)
_SENTENCE_CHARS = 400
_ASIDE_WORDS = 3
"""With no more words beside it, a request that ends a subject is about the sentence before."""


def confided_spans(text: str) -> list[tuple[int, int]]:
    """Each confidence in a text, from its first sentence to where the subject changes."""
    spans, end = [], 0
    while asked := _ASKS_SECRECY.search(text, end):
        sentences = sentence_spans(text[end : asked.end() + _SENTENCE_CHARS])
        *before, (start, stop) = ((end + a, end + b) for a, b in sentences if end + a < asked.end())
        end = moved.start() if (moved := _MOVES_ON.search(text, stop)) else len(text)
        beside = regex.findall(r"\w+", text[start : asked.start()] + text[asked.end() : stop])
        is_aside = before and len(beside) <= _ASIDE_WORDS and not text[stop:end].strip()
        spans.append((before[-1][0] if is_aside else start, end))
    return spans


def drawn_from_confidences(db: Connection, fact_ids: Collection[int]) -> set[int]:
    """The facts that rest on words told in confidence, however they are worded themselves."""
    placed = select(sources).where(sources.c.derived, sources.c.start.is_not(None))
    links = select_in(db, placed, sources.c.item_id, fact_ids)
    confided = {
        key: confided_spans(item.text or "")
        for key, item in load_items(db, {link.source_id for link in links}).items()
        if item.kind == "message"
    }
    return {
        link.item_id
        for link in links
        for start, stop in confided.get(link.source_id, ())
        if start < link.stop and link.start < stop
    }
