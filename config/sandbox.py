"""The [sandbox] and [webhook] settings."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, SecretStr

from .section import ApiKey, Section, Url

_SHORTEST_SECRET = 16


def _hard_to_guess(secret: SecretStr) -> SecretStr:
    if len(secret.get_secret_value()) < _SHORTEST_SECRET:
        raise ValueError(f"it must have at least {_SHORTEST_SECRET} characters")
    return secret


class SandboxSettings(Section):
    backend: Literal["auto", "podman", "docker", "bubblewrap", "off"] = "auto"
    image: str = "python:3.11-slim"
    network: bool = False
    container_network: str | None = None
    """The engine's network that a container joins when it may have one."""
    read_only: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    seconds: PositiveFloat = 300
    memory_mb: Annotated[int, Field(ge=64)] = 2048
    processes: Annotated[int, Field(ge=16)] = 256
    disk_mb: Annotated[int, Field(ge=8)] = 8192
    output_bytes: Annotated[int, Field(ge=1000)] = 100_000
    apps_url: Url | None = None


class WebhookSettings(Section):
    secret: Annotated[ApiKey, AfterValidator(_hard_to_guess)] | None = None
    thread: str = "webhook"
    max_bytes: PositiveInt = 64_000
    per_minute: PositiveInt = 10
