"""A message from another program. It runs as a job, and all its text is from outside."""

import asyncio
import logging
from typing import TYPE_CHECKING

from ..config.errors import EverthreadError
from ..memory.runs.run import Terms
from ..nodes.events import Event, Failed
from .incoming import Incoming

if TYPE_CHECKING:
    from .core import Core

log = logging.getLogger(__name__)


async def hear(core: "Core", text: str, key: str | None) -> None:
    """Returns once the message is stored. Its turn goes on, and the reply goes to the owner."""
    first: asyncio.Future[Event] = asyncio.get_running_loop().create_future()

    def note(event: Event) -> None:
        if not first.done():
            first.set_result(event)
        elif isinstance(event, Failed):
            log.warning("A webhook's message was not answered: %s", event.error)

    terms = Terms(driver="job", channel="owner", attended=True)
    key = key and f"webhook:{key}"
    incoming = Incoming(text, terms=terms, speaker="Webhook", origin="external", key=key or None)
    turn, _ = core.loop.start(core.converse(incoming, core.settings.webhook.thread, note))
    await asyncio.wait([first, asyncio.wrap_future(turn)], return_when=asyncio.FIRST_COMPLETED)
    if not first.done():
        raise EverthreadError("The message could not be stored. Send it again.")
    if isinstance(event := first.result(), Failed):
        raise event.error
