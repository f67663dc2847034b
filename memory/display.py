"""Hits as other programs get them, and as a notebook shows them."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .search.hits import Hit

_SHOWN_CHARS = 600
_CARD = (
    '<div style="border-left:3px solid #6b7fd7;margin:.5em 0;padding:.1em .8em">'
    '<div style="font-size:85%;opacity:.7">{about}</div>'
    '<div style="white-space:pre-wrap">{text}</div>{arms}</div>'
)
_CHIP = (
    '<span style="font-size:80%;background:#8882;border-radius:1em;padding:.1em .6em;'
    'margin-right:.3em">{}</span>'
)


def matching_part(hit: "Hit", most_chars: int) -> str:
    """Of a long text, the stretch that the search matched."""
    spans = (span for item_id, *span in hit.excerpts if str(item_id) == hit.id)
    start, stop = next(spans, (0, len(hit.text)))
    stop = min(stop, start + most_chars)
    return "…" * (start > 0) + hit.text[start:stop] + "…" * (stop < len(hit.text))


def described(hit: "Hit") -> dict[str, Any]:
    """All but its text, fit for JSON. What does not apply is left out."""
    ended = hit.details.get("valid_to")
    fields = {
        "id": hit.id,
        "kind": hit.kind,
        "time": hit.time.isoformat(timespec="seconds"),
        "speaker": hit.speaker,
        "origin": hit.origin,
        "thread": hit.thread,
        "file": hit.details.get("file"),
        "page": hit.details.get("page"),
        "shelf": hit.details.get("shelf"),
        "true_until": ended and ended.isoformat(timespec="seconds"),
        "outdated": hit.details.get("past"),
        "score": hit.score or None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def hits_as_html(hits: Iterable["Hit"]) -> str:
    cards = "".join(map(_card, hits)) or "Nothing relevant is remembered."
    # Jupyter would otherwise typeset what stands between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{cards}</div>'


def _card(hit: "Hit") -> str:
    who = hit.speaker if hit.kind == "message" else f"{hit.kind} ({hit.origin})"
    ended = hit.details.get("valid_to")
    about = [f"#{hit.id}", f"{hit.time:%Y-%m-%d %H:%M}", who, hit.thread, hit.details.get("file")]
    about += [ended and f"until {ended:%Y-%m-%d}", hit.score and f"score {hit.score:.1f}"]
    return _CARD.format(
        about=escape(" · ".join(filter(None, about))),
        text=escape(matching_part(hit, _SHOWN_CHARS)),
        arms="".join(_CHIP.format(escape(f"{arm} #{rank}")) for arm, rank in hit.arms.items()),
    )
