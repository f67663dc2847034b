"""The settings that put servers in the place of the embedded record and Chroma."""

from typing import Annotated

from pydantic import AfterValidator, SecretStr

from .section import ApiKey, Section, Url


def _postgres_address(url: SecretStr) -> SecretStr:
    scheme, _, rest = url.get_secret_value().strip().partition("://")
    if scheme.partition("+")[0] not in ("postgresql", "postgres") or not rest:
        raise ValueError("it must look like postgresql://user:password@host/database")
    return SecretStr(f"postgresql://{rest}")


DatabaseUrl = Annotated[SecretStr, AfterValidator(_postgres_address)]


class ChromaSettings(Section):
    url: Url | None = None
    token: ApiKey | None = None
