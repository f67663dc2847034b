"""Turns for chat clients, which send their whole history with every message."""

import asyncio
import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Literal

from ..config.errors import InputError
from ..config.limits import storable
from ..models.chat import Answer, DeltaKind, Request, Wire
from ..nodes.events import Event
from ..record import seen_hashes as marks
from ..record.incoming import Incoming
from ..record.items import Item
from ..record.runs.run import Terms
from ..record.spending.shares import CLIENT_TOOLS
from .agent import Agent

CHANNEL = "api"
UNSEEN_CHARS = 12_000
REGENERATE_WITHIN = timedelta(minutes=5)

_UNSEEN = "Earlier in the chat that the owner has open, and that this message continues:\n"


@dataclass(frozen=True)
class ChatLine:
    role: Literal["user", "assistant"]
    text: str


class ClientChats:
    """Matches a client's history to a thread, and sends the agent only what is new."""

    def __init__(self, agent: Agent) -> None:
        self._agent, self._record = agent, agent.memory.record

    async def astream(
        self, earlier: Sequence[ChatLine], said: Sequence[str], incoming: Incoming, thread: str
    ) -> AsyncGenerator[Event]:
        """Answer `said`, the owner's messages since the last reply. `incoming` has all but them.

        Nothing of `earlier` is stored.
        """
        # As many characters as the context has tokens fill about a quarter of it.
        room = min(UNSEEN_CHARS, (await self._agent.models.get()).main.context_tokens)
        incoming = await asyncio.to_thread(self._new_part, earlier, said, incoming, thread, room)
        async with aclosing(self._agent.astream(incoming, thread)) as events:  # pyright: ignore[reportArgumentType]
            async for event in events:
                yield event

    async def ask_plainly(self, messages: Sequence[Wire]) -> Answer:
        """The fast model's answer, with no memory, no tools, and nothing stored."""
        model = await self._agent.models.background("client")
        result, cancel = self._agent.loop.start(model.ask(Request(messages)))
        try:
            return await asyncio.wrap_future(result)
        finally:
            cancel()

    async def pass_on(self, request: Request) -> AsyncGenerator[tuple[DeltaKind, str] | Answer]:
        """The main model's pieces, then its answer. No call is run, and nothing is stored."""
        tier, loop = (await self._agent.models.get()).main, asyncio.get_running_loop()
        if not tier.models[0].has_tools:
            raise InputError(f"{tier.models[0].name} takes no tools.")
        pieces = asyncio.Queue[tuple[DeltaKind, str] | None]()

        def tell(kind: DeltaKind, text: str) -> None:
            loop.call_soon_threadsafe(pieces.put_nowait, (kind, text))

        result, cancel = self._agent.loop.start(tier.complete(request, CLIENT_TOOLS, tell))
        answer = asyncio.wrap_future(result)
        answer.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            while piece := await pieces.get():
                yield piece
            yield await answer
        finally:
            cancel()

    def last_turn(self, thread: str) -> list[Item]:
        """The owner's last message and its reply, unless more has followed them."""
        try:
            last = self._agent.memory.threads.history(thread, 2)
        except InputError:  # There is no such thread yet.
            return []
        asked = [at for at, each in enumerate(last) if each.role == "user"]
        return last[asked[-1] :] if asked else []

    def _new_part(
        self,
        earlier: Sequence[ChatLine],
        said: Sequence[str],
        incoming: Incoming,
        thread: str,
        room: int,
    ) -> Incoming:
        """What to send the agent, with the marks by which to know it again."""

        def mark(*parts: str) -> bytes:
            return self._record.keyed_hash("chat", thread, *map(storable, parts))

        files = [mark(each.data.hex()).hex() for each in incoming.attachments]
        whole = mark("request", json.dumps([[line.text for line in earlier], said, files]))
        texts = {*said, *(line.text for line in earlier if line.role == "user")}
        by_text = {text: mark("message", text.strip()) for text in texts}
        found = marks.messages_under(self._record, [whole, *by_text.values()])
        known = {text: found[each] for text, each in by_text.items() if each in found}
        newest, replaces = next((each.id for each in self.last_turn(thread)), None), None
        if (before := found.get(whole)) and before.id == newest:
            # With no history, a program that sends the same words every day looks the same.
            recent = datetime.now(UTC) - before.time < REGENERATE_WITHIN
            replaces = str(before.id) if earlier or recent else None
        # A client cannot be asked, so where facts or reminders would leave, nothing is replaced.
        if replaces and self._agent.preview_retry(thread, replaces):
            replaces = None
        self._agent.inbox.withdraw_marked(whole)
        # A message that got no reply stays in the client's history, before the next one.
        fresh = [each for each in said[:-1] if each not in known or str(known[each].id) == replaces]
        fresh.append(said[-1])
        unseen = _unseen(earlier, known, None if replaces else newest, room)
        return replace(
            incoming,
            text="\n\n".join(fresh),
            terms=Terms(channel=CHANNEL),
            instructions="\n\n".join(filter(None, [incoming.instructions, unseen])),
            replaces=replaces,
            marks=[whole, *{by_text[text] for text in fresh}],
        )


def _unseen(
    earlier: Sequence[ChatLine], known: dict[str, Item], newest: int | None, room: int
) -> str:
    """What the agent never saw of this chat and, if the thread has moved on, its last exchange."""
    last = next((line for line in reversed(earlier) if line.role == "user"), None)
    lines, shown = [], True
    for line in earlier:
        if line.role == "user":
            item = known.get(line.text)
            left_off = item and line is last and item.text and newest not in (None, item.id)
            shown = item is None or bool(left_off)
        if shown and line.text:
            lines.append(f"{line.role}: {line.text}")
    return _UNSEEN + "\n".join(lines)[-room:] if lines else ""
