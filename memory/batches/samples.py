"""Harmless, made-up texts. A model that fails on these is failing on everything."""

from datetime import UTC, datetime

from ...models.tokens import count_tokens
from ...record.items import ORIGIN_OF_ROLE, PRIVATE, Item, Kind, Role


def _item(number: int, kind: Kind, role: Role, text: str) -> Item:
    return Item(
        id=-number,
        kind=kind,
        text=text,
        time=datetime(2020, 3, 2, 9, number, tzinfo=UTC),
        origin=ORIGIN_OF_ROLE[role],
        tokens=count_tokens(text),
        thread_id=0,
        parent_id=None,
        position=number,
        role=role,
        speaker=role,
        audience=PRIVATE,
        replaced=False,
        external_id=None,
        detail=None,
    )


_TALK: tuple[tuple[Role, str], ...] = (
    (
        "user",
        "My neighbour Ilse and I have been wondering for a while what to do about the garden "
        "fence, which looks rather tired. We want to paint it, and cannot decide between green "
        "and white. What do you think?",
    ),
    (
        "assistant",
        "Both could look good. White is bright, but it shows dirt and needs painting more often. "
        "Green blends in with the plants and is easier to keep, so of the two I suggest green.",
    ),
    ("user", "That makes sense to me. Then we will paint the fence green. Thank you for the help."),
    ("assistant", "You are welcome. Green it is, and I hope that the weather stays dry for it."),
)
_KNOWN = ("Ilse is the owner's neighbour.", "Ilse has a garden with a green fence.")

NAME = "Ilse"
MESSAGES = [_item(number, "message", *said) for number, said in enumerate(_TALK, 1)]
FACTS = [_item(number, "fact", "user", text) for number, text in enumerate(_KNOWN, 1)]
