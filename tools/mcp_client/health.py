"""What `doctor` says of the MCP servers. It starts no program, and refreshes no token."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ...config.outside import McpServer
from ...config.paths import Home
from ...memory.health import Check
from .last_seen import EXPIRED, LastSeen, LastSeenFile, tokens_folder
from .servers import Wanted, notices_of

_SECONDS = 10
_ROW = "mcp servers"


def check_servers(home: Home, wanted: Wanted) -> Iterator[Check]:
    servers = {name: each for name, each in wanted.items() if not each.disabled}
    if not servers:
        return
    with ThreadPoolExecutor() as pool:  # The caller may have an event loop of its own.
        states = list(pool.map(lambda pair: asyncio.run(_state(home, *pair)), servers.items()))
    for name, seen in zip(servers, states, strict=True):
        for notice in notices_of(name, replace(seen, left_out={})):
            yield Check(_ROW, "fault", notice)
        for notice in notices_of(name, replace(seen, refusal=None)):
            yield Check(_ROW, "note", notice)
    yield Check(_ROW, "note", f"`everthread mcp-servers` tries {', '.join(servers)}")


async def _state(home: Home, name: str, settings: McpServer) -> LastSeen:
    """As last seen, but a server to which the owner is not signed in is asked if they must be."""
    seen = LastSeenFile(home, name, settings).read() or LastSeen()
    if not settings.may_sign_in:
        return seen
    from .oauth import auth_for
    from .transport import Transport

    transport = Transport(settings, tokens_folder(home))
    try:
        auth = auth_for(settings, tokens_folder(home))
        state = auth and (await auth.status()).state
        if state == "expired":
            return replace(seen, refusal=EXPIRED)
        if state == "not_authorized":
            async with asyncio.timeout(_SECONDS), transport.connected() as client:
                await transport.lister.read(client)
            if seen.refusal and not seen.refusal.of_a_call:
                return replace(seen, refusal=None)
    except Exception as error:  # noqa: BLE001 - `mcp-servers` explains any other failure
        return replace(seen, refusal=transport.refusal_in(error) or seen.refusal)
    return seen
