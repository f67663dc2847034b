"""The [neo4j] section of the settings."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, SecretStr

from .section import Section

_SCHEMES = {f"{base}{tls}" for base in ("bolt", "neo4j") for tls in ("", "+s", "+ssc")}


def _bolt_address(value: str) -> str:
    parts = urlsplit(value)
    if "@" in parts.netloc:
        raise ValueError("give the user and password as settings of their own")
    if value and not (parts.scheme in _SCHEMES and parts.hostname and parts.port != 0):
        raise ValueError("it must look like bolt://localhost:7687 or neo4j+s://host")
    return value


class Neo4jSettings(Section):
    uri: Annotated[str, AfterValidator(_bolt_address)] | None = None
    user: str = "neo4j"
    password: SecretStr | None = None
    database: str | None = None
    """The server's default, if unset."""
