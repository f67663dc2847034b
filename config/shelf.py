"""The [shelf] settings."""

from pydantic import Field

from .section import Section


class ShelfSettings(Section):
    slices: bool = True
    drafts: bool = True
    quiet_seconds: float = Field(default=1_800, gt=0)
    index_tokens: int = Field(default=2_000, ge=200)
