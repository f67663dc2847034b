"""The host names of apps. Each agent has its own, so that no agent's apps read another's."""

import hashlib

from ...config.paths import Home


def apps_host_of(base: str, fork: str | None, member: str | None = None) -> str:
    name = f"{member}/{fork or ''}" if member else fork
    return f"{hashlib.sha256(name.encode()).hexdigest()[:12]}.{base}" if name else base


def apps_hosts_of(base: str, home: Home) -> list[str]:
    """Those of one person's agents."""
    return [apps_host_of(base, fork, home.member) for fork in (None, *home.fork_names())]
