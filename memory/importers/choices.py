"""What the owner decides about an import."""

import unicodedata
from dataclasses import dataclass
from datetime import tzinfo
from typing import Literal

DateOrder = Literal["dmy", "mdy", "ymd"]
SameName = Literal["keep", "update", "replace"]
"""What a file does to an earlier document of its path that differs from it.

`keep` leaves that alone: an upload's name says nothing of where it is from. `update` replaces it
if the two have much in common. `replace` does so in any case, since the owner has said so.
"""


@dataclass(frozen=True)
class Choices:
    zone: tzinfo
    """Of times that name none."""
    me: str | None = None
    date_order: DateOrder | None = None
    """For a file whose own dates do not show it."""
    include_erased: bool = False
    trust: bool = False
    """Whether a restored export may bring code and standing permissions."""
    extract: bool | None = None
    """Whether background work may show it to a model. None leaves that to its size."""
    same_name: SameName = "update"

    def is_me(self, speaker: str) -> bool:
        return bool(self.me) and _plain(speaker) == _plain(self.me or "")


def _plain(name: str) -> list[str]:
    return unicodedata.normalize("NFKC", name).casefold().split()
