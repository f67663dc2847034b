"""Turns what is attached to a message into text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..memory.storing import Draft
from .incoming import Attachment

if TYPE_CHECKING:
    from .core import Core


async def take_in(
    core: "Core", attachments: Sequence[Attachment], audience: str
) -> tuple[str, list[Draft]]:
    """The sender's own words in the attachments, and the enclosures to store with the message."""
    raise NotImplementedError
