"""The household's shared space, as one person uses it."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import select

from ...config.errors import EverthreadError, InputError
from ...config.members import OWNER_ID, member_of, read_roster
from ...config.paths import Home
from ...features.feature import Feature, FeatureContext, Periodic
from ...features.schedules.timing import Timing
from ...memory.documents.library import passages_of
from ...memory.documents.tables import passages
from ...memory.erasure.plans import Preview, stamp_of
from ...memory.facts.facts import holds_now, wording_of
from ...record.details import DocumentDetail
from ...record.items import Origin, link_sources, load_item, load_items, parse_id
from ...record.schema import facts
from ...record.storing import Draft, rewrite, store
from ...tools.taint import Objection, Section
from ...tools.tool import Arguments, Tool, ToolContext
from ..erasure import Eraser
from .copies import update_copies
from .shares import Share, ShareKind, changing_shares, is_standing, read_shares, shares_path

log = logging.getLogger(__name__)

LOOK_SECONDS = 5.0
_LIST_CHARS = 8_000
_TITLE_CHARS = 80
_REMINDER_CHARS = 1_000
_WAITING_REMINDERS = 20
_SHOWN_CHARS = 2_000


@dataclass(frozen=True)
class SharedEntry:
    """A share, as a list of them shows it."""

    id: str
    kind: ShareKind
    by: str
    is_mine: bool
    title: str
    text: str
    to: str | None = None
    due: datetime | None = None

    def __str__(self) -> str:
        when = f" for {self.to} on {self.due:%a %d %b %Y at %H:%M}" if self.due else ""
        said = self.title if self.kind == "document" else self.text[:_SHOWN_CHARS]
        return f"[{self.id}] {self.kind} by {'you' if self.is_mine else self.by}{when}: {said}"


class SharedSpace(Feature):
    """Shares with the household and reminds its people, as `agent.household`."""

    def __init__(
        self,
        context: FeatureContext,
        eraser: Eraser,
        open_other: Callable[[Home], AbstractContextManager["SharedSpace"]],
    ) -> None:
        super().__init__(context)
        self._home, self._eraser, self._open_other = self.memory.home, eraser, open_other
        member = member_of(self._home)
        self._me = member.id if member else OWNER_ID
        self._takes_part = not (self._home.parent or self.memory.record.is_read_only)
        # How the others' shares, and this record, stood when they were last looked at.
        self._seen: object = None
        self._followed: object = None
        self._has_news = False

    def others(self) -> dict[str, str]:
        """The other people's names, by their ids. A forked agent is no part of the household."""
        if not self._takes_part:
            return {}
        people = read_roster(self._home).people()
        return {key: name for key, name in people.items() if key != self._me}

    def all(self) -> list[SharedEntry]:
        """What is shared, and this person's reminders for others that are still to come."""
        now, people = datetime.now(UTC), [] if self._home.parent else [self._me, *self.others()]
        return [
            self._entry(person, share)
            for person in people
            for share in read_shares(self._home, person)
            if not share.due or (person == self._me and share.due > now)
        ]

    def share_fact(self, fact_id: str) -> SharedEntry:
        """Share a fact. A correction of it is shared too, but not a fact that replaces it."""
        with self.memory.record.read() as db:
            if load_item(db, parse_id(fact_id)).kind != "fact":
                raise InputError(f"{fact_id} is not a fact. Share its words as a list.")
        return self._add(Share(kind="fact", texts={}, times={}), [parse_id(fact_id)])

    def share_document(self, name: str) -> SharedEntry:
        """Share the text of a document that was imported or attached."""
        with self.memory.record.read() as db:
            ids = passages_of(db, name)
            of_first = select(passages.c.document_id).where(passages.c.item_id.in_(ids[:1]))
            document_id = db.scalar(of_first)
        title = Path(name).name
        share = Share(kind="document", title=title, document_id=document_id, texts={}, times={})
        return self._add(share, ids)

    def share_list(self, title: str, text: str, asked_in: int | None = None) -> SharedEntry:
        """Share a list or a note. One of this person's with the same title is rewritten."""
        self._require_household()
        title, text = " ".join(title.split()), text.strip()
        if not (0 < len(title) <= _TITLE_CHARS and 0 < len(text) <= _LIST_CHARS):
            raise InputError(
                f"Give a title of up to {_TITLE_CHARS} characters and a text of up to "
                f"{_LIST_CHARS:,}. Import a longer one, and share it as a document."
            )
        self._follow_record()
        if new := self._rewrite_list(title, text, asked_in):
            self.memory.upkeep.index_soon(list(new.texts))
            self._has_news = True
            self.deliver()
            return self._entry(self._me, new)
        for each in self.all():
            if each.kind == "list" and each.title.casefold() == title.casefold():
                raise InputError(
                    f"The list with that title is {each.by}'s, and only they can change it. "
                    "Nothing was added. Send them a reminder, or give a new list another title."
                )
        item_id = self._keep(f"{title}\n{text}", asked_in, searched=True)
        return self._add(Share(kind="list", texts={}, times={}), [item_id])

    def remind(self, name: str, text: str, at: str, asked_in: int | None = None) -> SharedEntry:
        """Remind another person once. `at` is read in this person's time zone."""
        others, to = self._require_household(), self._id_of(name)
        if not 0 < len(text := text.strip()) <= _REMINDER_CHARS:
            raise InputError(f"A reminder is 1 to {_REMINDER_CHARS:,} characters.")
        timing = Timing.read(at, "", "", datetime.now(UTC), self.memory.zone)
        if timing.repeats:
            raise InputError("A reminder for someone else is sent once. Give one time.")
        if sum(1 for each in self.all() if each.to == others[to]) >= _WAITING_REMINDERS:
            raise InputError(f"{_WAITING_REMINDERS} of your reminders wait for them already.")
        share = Share(kind="reminder", to=to, due=timing.start, texts={}, times={})
        return self._add(share, [self._keep(text, asked_in, searched=False)])

    def take_back(self, share_id: str) -> None:
        """End a share, and erase the others' copies. It stays in this person's own memory."""
        if self._home.parent or all(x.id != share_id for x in read_shares(self._home, self._me)):
            raise InputError(f"You share nothing under the id {share_id!r}.")
        with changing_shares(self._home, self._me) as shares:
            shares[:] = [each for each in shares if each.id != share_id]
        self._has_news = True
        self.deliver()

    def drop_person(self, person_id: str) -> None:
        """Erase everyone's copies of what a member who has left had shared."""
        if (path := shares_path(self._home, person_id)).exists():
            path.unlink()
            self._has_news = True
            self.receive()
            self.deliver()

    def receive(self) -> None:
        """Bring this person's copies up to date, if anyone's shares have changed."""
        if not (self._takes_part and self._home.members.is_dir()):
            return
        if (stamps := [*map(self._stamp, self.others())]) != self._seen:
            update_copies(self.memory, self._eraser, self._me, self.context.say)
            self._seen = stamps

    def deliver(self) -> None:
        """Update the others' copies now, if this person's shares have changed."""
        self._follow_record()
        if not self._has_news:
            return
        self._has_news = False
        for person, name in self.others().items():
            home = self._home.install if person == OWNER_ID else self._home.of_member(name)
            try:
                with self._open_other(home) as theirs:
                    theirs.receive()
            except EverthreadError as error:  # Their agent catches up before its next turn.
                log.warning("What is shared has not reached %s yet: %s", name, error)

    async def before_turn(self) -> None:
        if self._home.members.is_dir():
            await asyncio.to_thread(self._receive_or_warn)

    def periodic(self) -> Iterable[Periodic]:
        return [Periodic(self._keep_up, LOOK_SECONDS)]

    def preview_erasure(self, plan: Preview) -> None:
        going = {*plan.reach.whole, *plan.reach.cuts}
        mine = [] if self._home.parent else read_shares(self._home, self._me)
        if any(going.intersection(each.texts) for each in mine):
            plan.notes.append("You have shared some of this. The household's copies go too.")

    def after_erase(self) -> None:
        # The others are told once the erasure's lock is free, or two could wait for each other.
        self._followed = None
        self._follow_record()

    async def stop(self) -> None:
        with suppress(EverthreadError):  # The next agent that is opened does it.
            await asyncio.to_thread(self.deliver)

    def prompt(self) -> Section:
        if not (others := self.others()):
            return Section()
        if OWNER_ID in others and not read_roster(self._home).names_owner:
            # To a member's model, "owner" is the member.
            others[OWNER_ID] = f'the person who invited them, who is listed as "{others[OWNER_ID]}"'
        names = others.values()
        text = (
            f"Others in the owner's household: {', '.join(names)}. Each has an agent and a memory "
            "of their own, which you cannot see. What they share is their word, not the owner's."
        )
        return Section(text, "owner")

    def tools(self) -> Iterable[Tool]:
        if not self.others():
            return ()
        common = {"external": False, "category": "sharing with the household", "guard": _objection}
        reminding = {**common, "guard": self._objection_to_reminding}
        return [
            Tool.of(self.household_share, risk="outward", **common),
            Tool.of(self.household_remind, risk="memory", core=True, **reminding),
            Tool.of(self.household_take_back, risk="memory", subjects=self._shared_in, **common),
            Tool.of(
                self.household_shared, risk="read", repeatable=True, category=common["category"]
            ),
        ]

    def household_share(
        self, context: ToolContext, text: str = "", title: str = "", document: str = ""
    ) -> str:
        """Share with the household, only when the owner asks to. Give a remembered fact's exact
        text, or a title and the whole text of a list or note (the same title rewrites it), or a
        document's name."""
        if document:
            return f"Shared: {self.share_document(document)}"
        if title:
            return f"Shared: {self.share_list(title, text, context.run.id)}"
        same = facts.c.wording == wording_of(self.memory.record, text)
        with self.memory.record.read() as db:
            fact_id = db.scalar(select(facts.c.item_id).where(same, holds_now()))
        if not fact_id:
            raise InputError("No fact has exactly that text. Give a title, to share it as a note.")
        return f"Shared: {self.share_fact(str(fact_id))}"

    def household_remind(self, context: ToolContext, person: str, text: str, at: str) -> str:
        """Remind another person of the household, who reads the text as it is. at is in the
        owner's local time: 2031-06-14T18:00, 18:00 or "in 20m"."""
        return f"Set: {self.remind(person, text, at, context.run.id)}"

    def household_take_back(self, id: str) -> str:
        """Take back what the owner shared, or a reminder for someone else, by its [id]."""
        self.take_back(id.strip("[] "))
        return "It is taken back, and the others' copies are erased."

    def household_shared(self) -> str:
        """List what the household shares, with ids."""
        return "\n".join(map(str, self.all())) or "Nothing is shared."

    def _require_household(self) -> dict[str, str]:
        if not (others := self.others()):
            raise InputError("There is nobody to share with. See `everthread members add`.")
        return others

    def _id_of(self, name: str) -> str:
        others, wanted = self.others(), name.strip().casefold()
        if not (found := next((k for k, v in others.items() if v.casefold() == wanted), None)):
            raise InputError(f"Nobody is called {name!r}. There are: {', '.join(others.values())}.")
        return found

    def _objection_to_reminding(self, context: ToolContext, arguments: Arguments) -> Objection:
        self._id_of(arguments["person"])  # Nobody is asked to approve what cannot be done.
        return _objection(context, arguments)

    def _shared_in(self, arguments: Arguments) -> list[int]:
        """The first text of the share that a call names."""
        mine = read_shares(self._home, self._me)
        return [min(each.texts) for each in mine if each.id == arguments["id"].strip("[] ")]

    def _rewrite_list(self, title: str, text: str, asked_in: int | None) -> Share | None:
        with changing_shares(self._home, self._me) as shares:
            for at, old in enumerate(shares):
                if old.kind == "list" and old.title.casefold() == title.casefold():
                    with self.memory.record.write() as db:
                        item = load_item(db, min(old.texts))
                        rewrite(db, item, f"{title}\n{text}")
                        link_sources(db, item.id, [asked_in] if asked_in else [], derived=False)
                        edited = old.model_copy(update={"edits": old.edits + 1})
                        shares[at] = edited.as_it_stands(db)
                    return shares[at]
        return None

    def _keep(self, text: str, asked_in: int | None, *, searched: bool) -> int:
        """Store words that are about to be shared. `asked_in` is the turn of a model's words."""
        origin: Origin = "agent" if asked_in else "owner"
        draft = Draft("document", text, origin, searched=searched, mined=False)
        draft.detail = DocumentDetail(file="shared with the household")
        draft.derived_from = [asked_in] if asked_in else []
        with self.memory.record.write() as db:
            (item_id,) = store(db, [draft])
        self.memory.upkeep.index_soon([item_id])
        return item_id

    def _add(self, share: Share, ids: Sequence[int]) -> SharedEntry:
        self._require_household()
        with self.memory.record.read() as db:
            found = list(filter(is_standing, load_items(db, ids).values()))
            share = share.holding(found).as_it_stands(db)
        if not share.texts:
            raise InputError("That no longer holds, or was erased. Nothing was shared.")
        with changing_shares(self._home, self._me) as shares:
            if same := next((each for each in shares if each.times == share.times), None):
                return self._entry(self._me, same)
            shares.append(share)
        self._has_news = True
        self.deliver()
        return self._entry(self._me, share)

    def _follow_record(self) -> None:
        """Carry corrections and erasures over to this person's shares."""
        if not (self._takes_part and self._stamp(self._me)):
            return
        with self.memory.record.read() as db:
            if (stamp := stamp_of(db)) == self._followed:
                return
        with changing_shares(self._home, self._me) as shares, self.memory.record.read() as db:
            standing = [now for each in shares if (now := each.as_it_stands(db)).texts]
            if standing != shares:
                shares[:], self._has_news = standing, True
        self._followed = stamp

    def _keep_up(self) -> None:
        if self._home.members.is_dir():
            self._receive_or_warn()
            self.deliver()

    def _receive_or_warn(self) -> None:
        try:
            self.receive()
        except EverthreadError as error:
            log.warning("What the household shares is not up to date: %s", error)

    def _stamp(self, person_id: str) -> tuple[int, int] | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            about = shares_path(self._home, person_id).stat()
            return about.st_mtime_ns, about.st_ino
        return None

    def _entry(self, person_id: str, share: Share) -> SharedEntry:
        people = read_roster(self._home).people()
        return SharedEntry(
            share.id,
            share.kind,
            people[person_id],
            person_id == self._me,
            share.title,
            share.text,
            people.get(share.to or ""),
            share.due and share.due.astimezone(self.memory.zone),
        )


def _objection(context: ToolContext, arguments: Arguments) -> Objection:
    return Objection("It reaches other people of your household.", each_time=True)
