"""The [neo4j] section of the settings."""

from pydantic import SecretStr

from .section import Section


class Neo4jSettings(Section):
    uri: str | None = None
    user: str = "neo4j"
    password: SecretStr | None = None
