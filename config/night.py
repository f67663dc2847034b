"""The [night], [thinking] and [events] settings."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from .section import Section


class NightSettings(Section):
    consolidate: bool = True
    hour: Annotated[int, Field(ge=0, le=23)] = 3
    profile_tokens: NonNegativeInt = 600
    propose_skills: bool = True


class ThinkingSettings(Section):
    enabled: bool = False
    every_minutes: PositiveInt = 240
    steps: Annotated[int, Field(ge=1, le=50)] = 5
    tokens_per_day: NonNegativeInt = 30_000


class EventSettings(Section):
    folder: str | None = None
    ocr_languages: Annotated[str, Field(pattern=r"^\w+(\+\w+)*$")] = "eng"
