"""Results as text for a narrow screen. It is sent as it is, never read as markup."""

from collections.abc import Sequence

from ..agent import Hit
from ..memory.explaining import Explanation
from .formatting import shortened

_HIT_CHARS = 400
_HITS = 10


def hits(found: Sequence[Hit]) -> str:
    shown = [_hit(hit) for hit in found[:_HITS]]
    if len(found) > _HITS:
        shown.append(f"…and {len(found) - _HITS} more")
    return "\n\n".join(shown)


def _hit(hit: Hit) -> str:
    start = next((each[1] for each in hit.excerpts if each[0] == int(hit.id)), 0)
    who = hit.speaker if hit.kind == "message" else hit.kind
    past = " · no longer true" * bool(hit.details.get("valid_to"))
    text = "…" * (start > 0) + shortened(hit.text[start:], _HIT_CHARS)
    return f"#{hit.id} · {hit.time:%Y-%m-%d} · {who}{past}\n{text}"


def explanation(why: Explanation) -> str:
    lists = {"It comes from": why.sources, "Recalled for it": why.recalled}
    found = [f"{title}:\n{hits(each)}" for title, each in lists.items() if each]
    return "\n\n".join([_hit(why.memory), *(found or ["Nothing else went into it."])])
