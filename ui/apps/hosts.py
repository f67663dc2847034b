"""The host names of apps. Each agent has its own, so that no agent's apps read another's."""

import hashlib


def apps_host_of(base: str, fork: str | None) -> str:
    return f"{hashlib.sha256(fork.encode()).hexdigest()[:12]}.{base}" if fork else base
