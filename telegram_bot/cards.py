"""Questions with buttons. They follow the record, so an answer given elsewhere closes them."""

import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from aiogram.types import CallbackQuery

from ..agent import Agent, Approval, EverthreadError
from ..config.errors import InputError
from ..memory.erasure.plans import Preview
from ..memory.messaging.outbox import Letter, card
from ..memory.messaging.places import Place
from . import topics, views
from .api import FAILURES
from .formatting import shortened
from .sending import Sender

CONFIRMATIONS_SECONDS = 20
_OPEN_CONFIRMATIONS = 5
_SHOWN_CHARS = 1_800
_CLOSED = "This is closed."


class Cards:
    def __init__(self, sender: Sender) -> None:
        self._sender, self._cast = sender, sender.cast
        self._outbox = sender.cast.first.schedules.post.outbox
        self._plans: dict[str, tuple[Agent, Preview]] = {}
        self._answered: set[int] = set()
        self._lock, self._next_look = asyncio.Lock(), 0.0

    async def ask_to_forget(self, key: str, place: Place, agent: Agent, plan: Preview) -> None:
        # Only in memory, as it holds the very text.
        self._plans[key := f"forget:{key}"] = agent, plan
        text = shortened(views.preview(plan), _SHOWN_CHARS)
        await self._sender.post(card(key, place, text, keep="Keep", erase="Erase"))

    async def reconcile(self, agents: dict[str, Agent], owners: list[int]) -> None:
        async with self._lock:
            await self._sender.post(*await asyncio.to_thread(self._missing, agents, owners))

    async def press(self, query: CallbackQuery, from_owner: bool) -> None:
        number, _, choice = (query.data or "").partition(":")
        async with self._lock:
            cards = await asyncio.to_thread(self._outbox.cards)
            asked = next((each for each in cards if str(each.id) == number), None)
            refusal = "Only my owner can answer this." if not from_owner else _CLOSED * (not asked)
            with suppress(*FAILURES):  # It only stops the button's spinner.
                await query.answer(refusal or None)
            if refusal or not asked:
                return
            if asked.id in self._answered:
                return
            if not asked.key.startswith("approval:"):
                try:
                    outcome = await asyncio.to_thread(self._decide, asked, choice)
                except EverthreadError as error:
                    outcome = "That failed." if asked.place.is_group else str(error)
                shown_in = query.message and query.message.message_id
                await asyncio.to_thread(self._outbox.close_card, asked.id, outcome, shown_in)
                self._sender.stirred.set()
                return
            self._answered.add(asked.id)
        try:
            await self._answer_approval(asked, choice)
        finally:
            self._answered.discard(asked.id)

    async def _answer_approval(self, asked: Letter, decision: Any) -> None:
        _, name, approval_id = asked.key.split(":")
        agent = await asyncio.to_thread(self._cast.named, name)

        # A press that comes second is refused, and the card says what was decided.
        with suppress(InputError):
            await asyncio.to_thread(agent.approvals.submit, approval_id, decision)
        self._sender.stirred.set()

    def _decide(self, asked: Letter, choice: str) -> str:
        kind, _, about = asked.key.partition(":")
        if kind == "confirm":
            name, _, key = about.partition(":")
            return self._cast.named(name).settle(key, choice == "accept")
        if kind == "doubt":
            self._outbox.settle(int(about.partition(":")[0]), again=choice == "again")
            return "Sent again." if choice == "again" else "Left as it is."
        if kind == "forget":
            if not (agent_and_plan := self._plans.pop(asked.key, None)):
                raise InputError("This preview is too old. Send /forget again.")
            agent, plan = agent_and_plan
            if choice != "erase":
                return "Nothing was erased."
            agent.forget(plan)
            return f"Erased: {views.counts(plan)}. Telegram keeps its own copy of this chat."
        if choice == "clone" and kind == "topic" and asked.place.is_group:
            self._outbox.add([topics.warning_card(asked.place)])
            return "Please read the warning below."
        if choice in ("clean", "clone"):
            return topics.fork_for(self._cast, asked.place, clone=choice == "clone")
        return "This topic stays a thread. /fork asks again."

    def _missing(self, agents: dict[str, Agent], owners: list[int]) -> list[Letter]:
        """Close the cards whose questions are settled, and return those not yet asked."""
        kinds, wanted = ["approval:", "doubt:"], list(self._doubts(Place(owners[0])))
        for name, agent in agents.items():
            for approval in agent.approvals.pending():
                if place := self._sender.place_for(approval.channel, owners):
                    wanted.append(_approval_card(name, approval, place))
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + CONFIRMATIONS_SECONDS
            kinds.append("confirm:")
            wanted += list(_confirmations(agents, Place(owners[0])))[:_OPEN_CONFIRMATIONS]
        missing = {each.key: each for each in wanted}
        for asked in self._outbox.cards():
            if not missing.pop(asked.key, None) and asked.key.startswith(tuple(kinds)):
                self._outbox.close_card(asked.id, _last_words(asked, agents))
        return list(missing.values())

    def _doubts(self, place: Place) -> Iterator[Letter]:
        for letter in self._outbox.troubled():
            if not letter.key.startswith("doubt:"):
                text = letter.trouble(self._cast.first.memory.zone)
                key = f"doubt:{letter.id}:{letter.attempts}"
                yield card(key, place, text, again="Send it again", leave="Leave it")


def _approval_card(name: str, approval: Approval, place: Place) -> Letter:
    arguments = "\n".join(
        f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in json.loads(approval.arguments).items()
    )
    if (hidden := len(arguments) - _SHOWN_CHARS) > 0:
        arguments = f"{arguments[:_SHOWN_CHARS]}\n[{hidden:,} more characters: see the dashboard]"
    family = {"family": f"Always all of {approval.family}"} if approval.family else {}
    return card(
        f"approval:{name}:{approval.id}",
        place,
        f"Allow {approval.tool}?\n{shortened(approval.reason, _SHOWN_CHARS)}\n\n{arguments}",
        once="Allow once",
        deny="Deny",
        run="For this task",
        always="Always",
        **family,
    )


def _confirmations(agents: dict[str, Agent], place: Place) -> Iterator[Letter]:
    for name, agent in agents.items():
        for each in agent.confirmations():
            text = f"{shortened(each.title, 200)}\n\n{shortened(each.text, _SHOWN_CHARS)}"
            yield card(f"confirm:{name}:{each.key}", place, text, accept="Accept", reject="Reject")


def _last_words(asked: Letter, agents: dict[str, Agent]) -> str:
    kind, name, *about = asked.key.split(":")
    if kind == "approval" and name in agents:
        with suppress(InputError):
            approval = agents[name].approvals.get(int(about[0]))
            return f"{approval.tool}: {approval.status}."
    return _CLOSED
