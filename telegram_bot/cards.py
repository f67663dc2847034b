"""Questions with buttons. They follow the record, so an answer given elsewhere closes them."""

import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from aiogram.types import CallbackQuery

from ..agent import Agent, Approval, EverthreadError
from ..agent.messaging.addresses import ChatAddress
from ..agent.messaging.outbox import OutboxEntry, card
from ..config.errors import InputError
from ..memory.erasure.listing import CHANGED
from ..memory.erasure.plans import Preview, PreviewChanged
from . import topics
from .api import FAILURES
from .erasing import Review
from .formatting import shortened
from .sending import Sender

CONFIRMATIONS_SECONDS = 20
_OPEN_CONFIRMATIONS = 5
_SHOWN_CHARS = 1_800
_CLOSED = "This is closed."
_ERASE_OR_KEEP = {"keep": "Keep", "erase": "Erase"}
_ALLOW_OR_DENY = {"once": "Allow once", "deny": "Deny"}


class Cards:
    def __init__(self, sender: Sender) -> None:
        self._sender, self._cast = sender, sender.cast
        self._outbox = sender.cast.first.channels.outbox
        self._plans: dict[str, tuple[Agent, Preview]] = {}
        self._reviews: dict[str, Review] = {}
        """How the owner has ticked each list of what is to be erased, by its card's key."""
        self._answered: set[int] = set()
        self._lock, self._next_look = asyncio.Lock(), 0.0

    async def ask_to_forget(
        self, key: str, place: ChatAddress, agent: Agent, plan: Preview
    ) -> None:
        # Only in memory, as it holds the very text.
        self._plans[key := f"forget:{key}"] = agent, plan
        self._reviews[key] = Review(plan.listing, "", _ERASE_OR_KEEP)
        await self._sender.post(self._reviews[key].card(key, place))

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
            shown_in = query.message.message_id if query.message else None
            if review := await asyncio.to_thread(self._review_after, asked, choice):
                await asyncio.to_thread(self._show, asked, review, shown_in)
                self._sender.stirred.set()
                return
            if not asked.key.startswith("approval:"):
                await asyncio.to_thread(self._settle, asked, choice, shown_in)
                self._sender.stirred.set()
                return
            self._answered.add(asked.id)
        try:
            await self._answer_approval(asked, choice)
        finally:
            self._answered.discard(asked.id)

    async def _answer_approval(self, asked: OutboxEntry, decision: Any) -> None:
        _, name, approval_id = asked.key.split(":")
        agent = await asyncio.to_thread(self._cast.named, name)

        review = self._reviews.pop(asked.key, None)
        keep = review.listing.keep if review else None
        # A press that comes second is refused, and the card says what was decided.
        with suppress(InputError):
            await asyncio.to_thread(agent.approvals.submit, approval_id, decision, keep)
        self._sender.stirred.set()

    def _review_after(self, asked: OutboxEntry, choice: str) -> Review | None:
        """The list to show next, if the press does not answer the card."""
        if review := self._reviews.get(asked.key):
            return review.after(choice)
        if not asked.key.startswith("approval:"):
            return None
        _, name, approval_id = asked.key.split(":")
        try:
            review = _review_of(self._cast.named(name).approvals.get(approval_id))
        except InputError:
            return None
        if review and asked.part and choice != "deny":
            return review  # A restart has lost the ticks that the card shows.
        return review and review.after(choice)

    def _show(self, asked: OutboxEntry, review: Review, shown_in: int | None) -> None:
        self._reviews[asked.key] = review
        self._outbox.replace_card(asked, review.card(asked.key, asked.place), shown_in)

    def _settle(self, asked: OutboxEntry, choice: str, shown_in: int | None) -> None:
        try:
            outcome = self._decide(asked, choice)
        except PreviewChanged as changed:
            self._plans[asked.key] = self._plans[asked.key][0], changed.preview
            self._show(asked, Review(changed.preview.listing, CHANGED, _ERASE_OR_KEEP), shown_in)
            return
        except EverthreadError as error:
            outcome = "That failed." if asked.place.is_group else str(error)
        self._plans.pop(asked.key, None)
        self._reviews.pop(asked.key, None)
        self._outbox.close_card(asked.id, outcome, shown_in)

    def _decide(self, asked: OutboxEntry, choice: str) -> str:
        kind, _, about = asked.key.partition(":")
        if kind == "confirm":
            name, _, key = about.partition(":")
            return self._cast.named(name).settle(key, choice == "accept")
        if kind == "doubt":
            self._outbox.settle(int(about.partition(":")[0]), again=choice == "again")
            return "Sent again." if choice == "again" else "Left as it is."
        if kind == "forget":
            if asked.key not in self._plans:
                raise InputError("This preview is too old. Send /forget again.")
            (agent, plan), listing = self._plans[asked.key], self._reviews[asked.key].listing
            if choice != "erase":
                return "Nothing was erased."
            agent.forget(plan := plan.without(*listing.keep))
            # These words are stored until they are sent, and a note may name a telltale file.
            return replace(listing, notes=plan.discreet_notes).outcome
        if choice == "clone" and kind == "topic" and asked.place.is_group:
            self._outbox.add([topics.warning_card(asked.place)])
            return "Please read the warning below."
        if choice in ("clean", "clone"):
            return topics.fork_for(self._cast, asked.place, clone=choice == "clone")
        return "This topic stays a thread. /fork asks again."

    def _missing(self, agents: dict[str, Agent], owners: list[int]) -> list[OutboxEntry]:
        """Close the cards whose questions are settled, and return those not yet asked."""
        kinds, wanted = ["approval:", "doubt:"], list(self._doubts(ChatAddress(owners[0])))
        for name, agent in agents.items():
            for approval in agent.approvals.pending():
                if place := self._sender.place_for(approval.channel, owners):
                    wanted.append(_approval_card(name, approval, place))
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + CONFIRMATIONS_SECONDS
            kinds.append("confirm:")
            wanted += list(_confirmations(agents, ChatAddress(owners[0])))[:_OPEN_CONFIRMATIONS]
        missing = {each.key: each for each in wanted}
        for asked in self._outbox.cards():
            if not missing.pop(asked.key, None) and asked.key.startswith(tuple(kinds)):
                self._reviews.pop(asked.key, None)
                self._outbox.close_card(asked.id, _last_words(asked, agents))
        return list(missing.values())

    def _doubts(self, place: ChatAddress) -> Iterator[OutboxEntry]:
        for letter in self._outbox.troubled():
            if not letter.key.startswith("doubt:"):
                text = letter.trouble(self._cast.first.memory.zone)
                key = f"doubt:{letter.id}:{letter.attempts}"
                yield card(key, place, text, again="Send it again", leave="Leave it")


def _review_of(approval: Approval) -> Review | None:
    heading = f"Allow {approval.tool}?\n{approval.warning}"
    return approval.preview and Review(approval.preview, heading, _ALLOW_OR_DENY)


def _approval_card(name: str, approval: Approval, place: ChatAddress) -> OutboxEntry:
    key = f"approval:{name}:{approval.id}"
    if review := _review_of(approval):
        return review.card(key, place)
    arguments = "\n".join(
        f"{field}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for field, value in json.loads(approval.arguments).items()
    )
    if (hidden := len(arguments) - _SHOWN_CHARS) > 0:
        arguments = f"{arguments[:_SHOWN_CHARS]}\n[{hidden:,} more characters: see the dashboard]"
    family = {"family": f"Always all of {approval.family}"} if approval.family else {}
    wider = {} if approval.each_time else {"run": "For this task", "always": "Always"}
    return card(
        key,
        place,
        f"Allow {approval.tool}?\n{shortened(approval.reason, _SHOWN_CHARS)}\n\n{arguments}",
        once="Allow once",
        deny="Deny",
        **wider,
        **family,
    )


def _confirmations(agents: dict[str, Agent], place: ChatAddress) -> Iterator[OutboxEntry]:
    for name, agent in agents.items():
        for each in agent.confirmations():
            text = f"{shortened(each.title, 200)}\n\n{shortened(each.text, _SHOWN_CHARS)}"
            yield card(f"confirm:{name}:{each.key}", place, text, accept="Accept", reject="Reject")


def _last_words(asked: OutboxEntry, agents: dict[str, Agent]) -> str:
    kind, name, *about = asked.key.split(":")
    if kind == "approval" and name in agents:
        with suppress(InputError):
            approval = agents[name].approvals.get(int(about[0]))
            return f"{approval.tool}: {approval.status}."
    return _CLOSED
