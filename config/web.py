"""The [web] settings."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from .section import ApiKey, Section

ThemeName = Literal["indigo", "paper", "forest", "graphite", "custom"]
Colour = Annotated[str, Field(pattern=r"^#[0-9a-fA-F]{6}$")]


def _host_name(value: str) -> str:
    if not value or "/" in value or value.count(":") == 1:
        raise ValueError("write each name with no scheme or port, like agent.example.org")
    return value.strip("[]").lower()


class WebSettings(Section):
    token: ApiKey | None = None
    hosts: tuple[Annotated[str, AfterValidator(_host_name)], ...] = ()
    theme: ThemeName = "indigo"
    colours: Annotated[tuple[Colour, ...], Field(max_length=2)] = ()
