"""`agent.pins`: what stands in every private prompt, and changing it."""

import asyncio
import logging
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime

from ...config.errors import InputError, ModelError
from ...memory.facts.facts import checked_fact
from ...memory.facts.policy import Proposal
from ...memory.secrets import holds_secret
from ...record.items import load_item, parse_id
from ...tools.taint import Objection, Section
from ...tools.tool import Arguments, Tool, ToolContext
from ..feature import Feature, FeatureContext, JobHandler, Periodic
from . import editing
from .reading import PinReader, add_row
from .spotting import SENTENCE_CHARS
from .standing import Pin, standing, written
from .tables import BY_HAND, TOPICS, Topic

log = logging.getLogger(__name__)

PINS_JOB = "pins"
_LOOK_SECONDS = 5


class Pins(Feature):
    """Health facts, who the owner and their family are, and standing instructions."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self._ceiling = self.memory.settings.memory.pin_tokens
        self._reader = PinReader(self.memory)
        self.memory.upkeep.after_import.append(self._read_all)

    def all(self) -> list[Pin]:
        """The pins by topic, oldest first, with those that are past the ceiling."""
        self._catch_up()
        return self._standing()

    def get(self, pin_id: str | int) -> Pin:
        wanted = str(parse_id(pin_id))
        for pin in self.all():
            if pin.id == wanted:
                return pin
        raise InputError(f"{pin_id} is not the id of a pin. See `everthread pins`.")

    def add(self, text: str, topic: str | None = None) -> Pin:
        """Store a fact of the owner's and pin it. With no topic, the likeliest is taken."""
        text, chosen = self._checked(text, topic)
        return self._pin(self.memory.remember(text).id, chosen)

    def remove(self, pin_id: str | int) -> Pin:
        """Unpin it for good. It is still remembered, and recalled by subject."""
        return self._unpin(self.get(pin_id))

    def edit(self, pin_id: str | int, text: str) -> Pin:
        """Put other words in a pin's place. What it said before counts as corrected."""
        old = self.get(pin_id)
        text, topic = self._checked(text, old.topic)
        if old.by != "classifier":
            return self._pin(self.memory.correct(old.id, text).id, topic)
        if text == old.text:
            raise InputError(f"Pin {old.id} already says that.")
        fact_id = editing.correct_sentence(self.memory.record, int(old.id), text)
        new = self._pin(self.memory.publish(fact_id).id, topic)
        self._unpin(old)
        return new

    def restore(self, pin_id: str | int) -> Pin:
        """Take back the unpinning or the edit of a pin, given the id that it had."""
        with self.memory.record.write() as db:
            editing.take_back(db, parse_id(pin_id))
        return self.get(pin_id)

    def memory_pin(
        self,
        context: ToolContext,
        text: str = "",
        topic: Topic = "instruction",
        unpin: int | str = "",
    ) -> str:
        """If the owner asks: keep text in every prompt, unpin a pin's #id, or both to edit."""
        if not (text or unpin):
            raise InputError("Give text, unpin or both.")
        old, done = self.get(unpin) if unpin else None, []
        if text:
            text, topic = self._checked(text, old.topic if old else topic)
            # In a tainted turn the owner has approved these very words.
            said = Proposal(text, "agent", datetime.now(UTC), context.taint.message, tainted=False)
            new = self._pin(self.memory.publish(self.memory.facts.add(said)).id, topic)
            done.append(
                f"Pinned as #{new.id}." if new.in_prompt else "Stored, but the pins are full."
            )
            if old and old.id == new.id:
                return done[0]
        if old:
            done.append(f"Unpinned #{self._unpin(old).id}.")
        return " ".join(done)

    async def before_turn(self) -> None:
        await asyncio.to_thread(self._catch_up)

    def prompt(self) -> Section:
        return Section(written(self._standing()), "owner", essential=True)

    def facts_in_prompt(self) -> Collection[int]:
        return [int(pin.id) for pin in self._standing() if pin.in_prompt and pin.by != "classifier"]

    def tools(self) -> Iterable[Tool]:
        if not self._ceiling:
            return []
        return [
            Tool.of(
                self.memory_pin,
                risk="memory",
                external=False,
                guard=_ask_each_time,
                subjects=lambda arguments: [arguments["unpin"]],
                category="pins",
            )
        ]

    def jobs(self) -> Mapping[str, JobHandler]:
        return {PINS_JOB: self._work}

    def periodic(self) -> Iterable[Periodic]:
        return [Periodic(self._request_if_behind, _LOOK_SECONDS)]

    def after_erase(self) -> None:
        self._reader.read_again_what_lost_a_pin()

    def _standing(self) -> list[Pin]:
        with self.memory.record.read() as db:
            return standing(db, self.memory.zone, self._ceiling)

    def _checked(self, text: str, topic: str | None) -> tuple[str, Topic]:
        if not 0 < len(text.strip()) <= SENTENCE_CHARS:
            raise InputError(f"A pin is 1 to {SENTENCE_CHARS} characters.")
        if holds_secret(text := checked_fact(text)):
            raise InputError(
                "A code or password is never pinned, since it would be sent with every message. "
                "Have it remembered, and it is recalled when you ask for it."
            )
        if topic is None:
            return text, self._reader.spotter.topic_of(text)
        if topic not in TOPICS:
            raise InputError(f"A pin's topic is one of {', '.join(TOPICS)}.")
        return text, topic

    def _pin(self, fact_id: str, topic: Topic) -> Pin:
        with self.memory.record.write() as db:
            if not load_item(db, int(fact_id)).is_trusted:
                raise InputError(f"That is known as #{fact_id}, but not on the owner's word.")
            add_row(db, int(fact_id), topic, BY_HAND)
        return self.get(fact_id)

    def _unpin(self, pin: Pin) -> Pin:
        with self.memory.record.write() as db:
            add_row(db, int(pin.id), pin.topic, pin.weight, removed=True)
        return pin

    def _catch_up(self) -> None:
        """Read what was said last, and leave any backlog to the job."""
        if not self._ceiling:
            return
        self.memory.upkeep.wait()
        try:
            if self._reader.read_some():
                self.context.jobs.request(PINS_JOB)
        except ModelError as error:
            log.debug("New pins wait for the embedder: %s", error)

    def _read_all(self) -> None:
        while self._ceiling and self._reader.read_some():
            pass

    async def _work(self) -> None:
        # A batch at a time, so that closing the agent need not wait.
        while await asyncio.to_thread(self._reader.read_some):
            pass

    def _request_if_behind(self) -> None:
        is_behind = self._ceiling and self._reader.is_behind()
        if is_behind and all(job.kind != PINS_JOB for job in self.memory.jobs.all()):
            self.context.jobs.request(PINS_JOB)


def _ask_each_time(_: ToolContext, __: Arguments) -> Objection:
    return Objection("It changes what stands in every prompt.", each_time=True)
