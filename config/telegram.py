"""The [telegram] and [proactive] settings."""

import re
from datetime import time
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, SecretStr

from .section import ApiKey, Section, Url


def _shaped(pattern: str, otherwise: str) -> AfterValidator:
    def check(secret: SecretStr) -> SecretStr:
        if not re.fullmatch(pattern, secret.get_secret_value(), re.ASCII):
            raise ValueError(otherwise)
        return secret

    return AfterValidator(check)


def _listed(ids: Any) -> Any:
    return [ids] if isinstance(ids, int | str) else ids


def _clock_time(value: Any) -> str:
    """As 08:00. TOML reads an unquoted 08:00:00 as a time."""
    try:
        return f"{time.fromisoformat(re.sub(r'^(?=[0-9]:)', '0', str(value).strip())):%H:%M}"
    except ValueError:
        raise ValueError("write a time of day like 08:00") from None


ClockTime = Annotated[str, BeforeValidator(_clock_time)]
Token = Annotated[ApiKey, _shaped(r"\d+:[\w-]+", "copy it whole from BotFather: 123456:ABC…")]
Proxy = Annotated[
    ApiKey, _shaped(r"(http|socks[45])://\S+:\d{1,5}/?", "write it like socks5://127.0.0.1:1080")
]
WebhookSecret = Annotated[ApiKey, _shaped(r"[\w-]{1,256}", "use letters, digits, '_' and '-'")]


class TelegramSettings(Section):
    token: Token | None = None
    owner_ids: Annotated[tuple[PositiveInt, ...], BeforeValidator(_listed)] = ()
    group_ids: Annotated[tuple[Annotated[int, Field(lt=0)], ...], BeforeValidator(_listed)] = ()
    verbose: bool = False
    burst_seconds: Annotated[float, Field(ge=0, le=30)] = 1.0
    api_url: Url = "https://api.telegram.org"
    proxy: Proxy | None = None
    webhook_url: Url | None = None
    webhook_host: str = "127.0.0.1"
    webhook_port: Annotated[int, Field(ge=1, le=65535)] = 8766
    webhook_secret: WebhookSecret | None = None


class ProactiveSettings(Section):
    enabled: bool = False
    briefing: bool = True
    briefing_at: ClockTime = "08:00"
    quiet_from: ClockTime = "23:00"
    quiet_until: ClockTime = "08:00"
    hours_apart: Annotated[float, Field(ge=0, le=24)] = 2
    most_per_day: PositiveInt = 4
