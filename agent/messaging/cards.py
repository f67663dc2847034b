"""Questions with choices. They follow the record, so an answer given elsewhere closes them."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from ...config.errors import EverthreadError, InputError
from ...memory.erasure.plans import Preview, PreviewChanged
from ...record.listing import CHANGED, Listing
from ...record.runs.approvals import Approval
from ..agent import Agent
from .addresses import ChatAddress
from .channel import ButtonPress
from .commands import BRIEF_CHARS
from .delivery import Sender
from .outbox import OutboxEntry, card, note
from .presenters import (
    answer_commands,
    approval_arguments,
    approval_choices,
    approval_heading,
    approval_text,
    approvals,
    shortened,
)
from .routing import BoundChat

CONFIRMATIONS_SECONDS = 20
_OPEN_CONFIRMATIONS = 5
_SHOWN_CHARS = 1_800
_WHOLE_CHARS = 40_000
_ROWS = 8
_ROW_CHARS = 280
_CARD_CHARS = 4_000
_CLOSED = "This is closed."
_ERASE_OR_KEEP = {"keep": "Keep", "erase": "Erase"}
_TOPIC_QUESTION = (
    "This topic is a thread of mine{scope}. It can instead have an agent of its own, with its own "
    "memory and workspace: a clean one, or a clone of me as I am now."
)
_CLONE_WARNING = (
    "A clone holds all of your private memory and files. Everyone in this group, now and later, "
    "can ask it about them and read its answers. Clone it here?"
)


@dataclass(frozen=True)
class ErasureReview:
    """An erasure as a card shows it: a page at a time, with a button to untick each row."""

    listing: Listing
    heading: str
    answers: Mapping[Any, str]
    """The buttons that end it: each choice, and its label."""
    start: int = 0
    """The first row of the page."""
    earlier: tuple[int, ...] = ()
    """The cards that showed the same rows before a row or a page was chosen."""

    def after(self, choice: str) -> Self | None:
        """The review once a row's or a page's button is pressed. None for any other."""
        match choice.partition("_"):
            case "row", _, number if number.isdigit() and int(number) < len(self.listing.rows):
                row = self.listing.rows[int(number)]
                return replace(self, listing=self.listing.toggled(row.key))
            case "page", _, number if number.isdigit():
                return replace(self, start=int(number))
        return None

    def card(self, key: str, to: ChatAddress) -> OutboxEntry:
        listing, stop = self.listing, self.start + _ROWS
        buttons = dict(self.answers)
        for number, row in enumerate(listing.rows[self.start : stop], self.start):
            buttons[f"row_{number}"] = f"{'☐' if row.key in listing.kept else '☑'} {row.key}"
        if self.start:
            buttons[f"page_{max(self.start - _ROWS, 0)}"] = "Back"
        if stop < len(listing.rows):
            buttons[f"page_{stop}"] = "More"
        text = f"{self.heading}\n{listing.text(self.start, stop, _ROW_CHARS)}".strip()
        return card(key, to, shortened(text, _CARD_CHARS), buttons)


class Cards:
    """Asks one channel's questions, and carries out the answers."""

    def __init__(self, sender: Sender) -> None:
        self._sender, self._router = sender, sender.router
        self._outbox = sender.router.store.outbox
        self._plans: dict[str, tuple[Agent, Preview]] = {}
        self._reviews: dict[str, ErasureReview] = {}
        """How the owner has ticked each list of what is to be erased, by its card's key."""
        self._lock, self._next_look = asyncio.Lock(), 0.0

    async def ask_to_forget(self, key: str, to: ChatAddress, agent: Agent, plan: Preview) -> None:
        # Only in memory, as it holds the very text.
        self._plans[key := f"forget:{key}"] = agent, plan
        self._reviews[key] = ErasureReview(plan.listing, "", _ERASE_OR_KEEP)
        await self._sender.post(self._reviews[key].card(key, to))

    async def reconcile(self, also: Mapping[str, ChatAddress] | None = None) -> None:
        """Close the cards whose questions are resolved, and ask those that are new.

        `also` says where to ask approvals that belong to another door, by their cards' keys.
        """
        if owners := self._router.owners:
            async with self._lock:
                missing = await asyncio.to_thread(self._missing, owners[0], also or {})
                await self._sender.post(*missing)

    async def list_approvals(self, chat: BoundChat, to: ChatAddress) -> str:
        """`/approvals`. Those that were asked through another door get a card here too."""
        pending = await asyncio.to_thread(chat.agent.approvals.pending)
        keys = [_approval_key(chat.agent_name, each) for each in pending]
        await self.reconcile(dict.fromkeys(keys, to))
        cards = await asyncio.to_thread(self._outbox.open_cards)
        numbers = {each.key: f"{self._router.card_prefix}{each.id}" for each in cards}
        shown = []
        for key, asked in zip(keys, pending, strict=True):
            # Not by its own id, which the owner would take for the number that `/answer` needs.
            lines = [f"In {asked.thread}: {approval_text(asked, BRIEF_CHARS)}"]
            if key in numbers and not self._router.channel.has_buttons:
                lines.append(answer_commands(numbers[key], approval_choices(asked)))
            shown.append("\n".join(lines))
        return "\n\n".join(shown) or approvals([])

    async def press(self, press: ButtonPress, *, from_owner: bool) -> None:
        number, _, choice = press.data.partition(":")
        async with self._lock:  # From the start, so that of two presses the first counts.
            asked = await self._open_card(number)
            refusal = None if asked else _CLOSED
            if not from_owner:
                refusal = "Only my owner can answer this."
            await self._router.channel.acknowledge(press, refusal)
            # A card that was sent before format 0015 does not know its choices.
            if asked and not refusal and choice in (asked.choices or [choice]):
                await asyncio.to_thread(self._answer, asked, choice, press.message_id)
        self._sender.changed.set()

    async def answer_typed(self, argument: str) -> None:
        """Carry out `/answer NUMBER CHOICE`, which stands in for a button."""
        if len(words := argument.lower().split()) != 2:
            raise InputError("Write /answer NUMBER CHOICE, as the question shows it.")
        number, choice = words
        async with self._lock:
            asked = await self._open_card(number) or await self._successor_of(number)
            if not (asked and asked.choices):
                raise InputError(f"No open question has the number {number}.")
            if choice not in asked.choices:
                raise InputError(f"Question {number} takes one of: {', '.join(asked.choices)}.")
            await asyncio.to_thread(self._answer, asked, choice, asked.message_id or "")
        self._sender.changed.set()

    async def _open_card(self, number: str) -> OutboxEntry | None:
        cards = await asyncio.to_thread(self._outbox.open_cards)
        prefix = self._router.card_prefix
        return next((each for each in cards if f"{prefix}{each.id}" == number), None)

    async def _successor_of(self, number: str) -> OutboxEntry | None:
        """Each tick makes a new card, and the owner goes on typing the number that they know."""
        for each in await asyncio.to_thread(self._outbox.open_cards):
            earlier = review.earlier if (review := self._reviews.get(each.key)) else ()
            if number in (f"{self._router.card_prefix}{card_id}" for card_id in earlier):
                return each
        return None

    def _answer(self, asked: OutboxEntry, choice: str, shown_in: str | None) -> None:
        if review := self._review_after(asked, choice):
            self._show(asked, replace(review, earlier=(*review.earlier, asked.id)), shown_in)
        elif asked.key.startswith("approval:"):
            self._approve(asked, choice)
        else:
            self._resolve(asked, choice, shown_in)

    def _approve(self, asked: OutboxEntry, decision: Any) -> None:
        _, name, approval_id = asked.key.split(":")
        agent, review = self._router.agent(name), self._reviews.pop(asked.key, None)
        # A press that comes second is refused, and the card says what was decided.
        with suppress(InputError):
            agent.approvals.submit(approval_id, decision, review.listing.keep if review else None)

    def _review_after(self, asked: OutboxEntry, choice: str) -> ErasureReview | None:
        """The list to show next, if the press does not answer the card."""
        if review := self._reviews.get(asked.key):
            return review.after(choice)
        if not asked.key.startswith("approval:"):
            return None
        _, name, approval_id = asked.key.split(":")
        try:
            review = _review_of(self._router.agent(name).approvals.get(approval_id))
        except InputError:
            return None
        if review and asked.part and choice != "deny":
            return review  # A restart has lost the ticks that the card shows.
        return review and review.after(choice)

    def _show(self, asked: OutboxEntry, review: ErasureReview, shown_in: str | None) -> None:
        self._reviews[asked.key] = review
        self._outbox.replace_card(asked, review.card(asked.key, asked.address), shown_in)

    def _resolve(self, asked: OutboxEntry, choice: str, shown_in: str | None) -> None:
        try:
            outcome = self._carry_out(asked, choice)
        except PreviewChanged as changed:
            self._plans[asked.key] = self._plans[asked.key][0], changed.preview
            review = ErasureReview(changed.preview.listing, CHANGED, _ERASE_OR_KEEP)
            self._show(asked, review, shown_in)
            return
        except EverthreadError as error:
            outcome = "That failed." if asked.is_group else str(error)
        self._plans.pop(asked.key, None)
        self._reviews.pop(asked.key, None)
        self._outbox.close_card(asked.id, outcome, shown_in)

    def _carry_out(self, asked: OutboxEntry, choice: str) -> str:
        kind, _, about = asked.key.partition(":")
        if kind == "confirm":
            name, _, key = about.partition(":")
            return self._router.agent(name).resolve(key, choice == "accept")
        if kind == "doubt":
            self._outbox.resolve(int(about.partition(":")[0]), again=choice == "again")
            return "Sent again." if choice == "again" else "Left as it is."
        if kind == "forget":
            return self._erase(asked.key, choice)
        if choice == "clone" and kind == "topic" and asked.is_group:
            key, buttons = f"clone:{asked.address}", {"cancel": "Cancel", "clone": "Clone it here"}
            self._outbox.add([card(key, asked.address, _CLONE_WARNING, buttons)])
            return "Please read the warning below."
        if choice in ("clean", "clone"):
            return self._router.fork_for(asked.address, clone=choice == "clone")
        return "This topic stays a thread. /fork asks again."

    def _erase(self, key: str, choice: str) -> str:
        if key not in self._plans:
            raise InputError("This preview is too old. Send /forget again.")
        (agent, plan), listing = self._plans[key], self._reviews[key].listing
        if choice != "erase":
            return "Nothing was erased."
        agent.forget(plan := plan.without(*listing.keep))
        # These words are stored until they are sent, and a note may name a telltale file.
        return replace(listing, notes=plan.discreet_notes).outcome

    def _missing(self, owner_id: str, also: Mapping[str, ChatAddress]) -> list[OutboxEntry]:
        agents, owner = self._router.agents(), self._router.private_chat(owner_id)
        kinds, wanted = ["approval:", "doubt:"], list(self._doubts(owner))
        in_full: dict[str, str] = {}
        open_cards = self._outbox.open_cards()
        shown_in = {**also, **{each.key: each.address for each in open_cards}}
        for name, agent in agents.items():
            for approval in agent.approvals.pending():
                address = self._router.address_for(approval.channel)
                if address := address or shown_in.get(_approval_key(name, approval)):
                    wanted.append(_approval_card(name, approval, address))
                    in_full[wanted[-1].key] = _too_long_for_a_card(approval)
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + CONFIRMATIONS_SECONDS
            kinds.append("confirm:")
            wanted += list(_confirmations(agents, owner))[:_OPEN_CONFIRMATIONS]
        missing = {each.key: each for each in wanted}
        for asked in open_cards:
            if not missing.pop(asked.key, None) and asked.key.startswith(tuple(kinds)):
                self._reviews.pop(asked.key, None)
                self._outbox.close_card(asked.id, _last_words(asked, agents))
        entries = []
        for key, asked in missing.items():
            if text := in_full.get(key):
                parts = enumerate(self._router.channel.split(text, is_markdown=False))
                entries += (note(f"whole:{key}:{n}", asked.address, x.text) for n, x in parts)
            entries.append(asked)
        return entries

    def _doubts(self, owner: ChatAddress) -> Iterator[OutboxEntry]:
        for entry in self._outbox.troubled():
            if not entry.key.startswith("doubt:"):
                text = entry.trouble(self._router.first.memory.zone)
                buttons = {"again": "Send it again", "leave": "Leave it"}
                yield card(f"doubt:{entry.id}:{entry.attempts}", owner, text, buttons)


def topic_card(topic: ChatAddress, occasion: str = "") -> OutboxEntry:
    """The choice of what a topic is: a thread, a clean agent or a clone."""
    scope = ", and I recall only what was said to me in this group" if topic.is_group else ""
    buttons = {"thread": "Keep as a thread", "clean": "Clean agent", "clone": "Clone"}
    return card(f"topic:{topic}:{occasion}", topic, _TOPIC_QUESTION.format(scope=scope), buttons)


def _review_of(approval: Approval) -> ErasureReview | None:
    if not approval.preview:
        return None
    return ErasureReview(approval.preview, approval_heading(approval), approval_choices(approval))


def _approval_key(name: str, approval: Approval) -> str:
    return f"approval:{name}:{approval.id}"


def _approval_card(name: str, approval: Approval, to: ChatAddress) -> OutboxEntry:
    key = _approval_key(name, approval)
    if review := _review_of(approval):
        return review.card(key, to)
    text = approval_heading(approval, _SHOWN_CHARS)
    if _too_long_for_a_card(approval):
        reason = shortened(approval.reason, _SHOWN_CHARS)
        text = f"Allow {approval.tool}?\n{reason}\n\nAll that it would send is shown above."
    return card(key, to, text, approval_choices(approval))


def _too_long_for_a_card(approval: Approval) -> str:
    """What a call would send, such as a long mail, if it must be shown before its card."""
    if approval.risk != "outward" or approval.preview:
        return ""
    text = approval_arguments(approval)
    return text if _SHOWN_CHARS < len(text) <= _WHOLE_CHARS else ""


def _confirmations(agents: dict[str, Agent], owner: ChatAddress) -> Iterator[OutboxEntry]:
    buttons = {"accept": "Accept", "reject": "Reject"}
    for name, agent in agents.items():
        for each in agent.confirmations():
            text = f"{shortened(each.title, 200)}\n\n{shortened(each.text, _SHOWN_CHARS)}"
            yield card(f"confirm:{name}:{each.key}", owner, text, buttons)


def _last_words(asked: OutboxEntry, agents: dict[str, Agent]) -> str:
    kind, name, *about = asked.key.split(":")
    if kind == "approval" and name in agents:
        with suppress(InputError):
            approval = agents[name].approvals.get(int(about[0]))
            return f"{approval.tool}: {approval.status}."
    return _CLOSED
