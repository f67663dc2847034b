"""The features for calendars and contacts. Their clients are imported only once they are set up."""

import asyncio
import logging
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from ...config.accounts import Account, AccountField
from ...config.errors import EverthreadError, SettingsError
from ...config.health import Check
from ...config.paths import Home
from ...config.settings import Settings
from ...config.wording import counted
from ...memory.importers.report import ImportReport
from ...memory.index.indexer import INDEX_JOB
from ...tools.tool import Tool
from ..feature import Feature, FeatureContext, JobHandler, Periodic, Upcoming

if TYPE_CHECKING:
    from .agenda import Agenda, AgendaPeriod

log = logging.getLogger(__name__)

CONTACTS_JOB = "sync_contacts"
CONTACTS_SECONDS = 3_600

_LOOK_SECONDS = 30


def _test_calendar(home: Home, settings: Settings) -> str:
    from .agenda import Agenda

    agenda, chosen = Agenda(settings.calendar, settings.zone), settings.calendar
    if not (chosen.url or chosen.subscriptions):
        raise SettingsError("Give a CalDAV address, or an address to subscribe to.")
    said = []
    if calendars := agenda.calendars():
        names = ", ".join(each.name for each in calendars)
        said.append(f"{counted(len(calendars), 'calendar')} ({names})")
        if chosen.default or any(each.is_writable for each in calendars):
            said.append(f"new events go to {agenda.writable(calendars).name}")
    for address in chosen.subscriptions:
        host, found, _ = agenda.subscription(address.get_secret_value())
        said.append(f"{counted(len(found), 'event')} from {host}")
    return "; ".join(said)


def _test_contacts(home: Home, settings: Settings) -> str:
    from .dav import DavAccount

    account = DavAccount(settings.contacts, "carddav")
    books = ((each.name, len(account.etags(each))) for each in account.collections())
    return "; ".join(f"{counted(count, 'card')} in {name}" for name, count in books)


_LOGIN = (
    AccountField("user", "User name"),
    AccountField("password", "Password", "secret", hint="An app password, if there are such"),
)
CALENDAR = Account(
    "calendar",
    "Calendar",
    "Read your days, find free time, and add, move or cancel events.",
    [
        AccountField(
            "url",
            "CalDAV address",
            hint="icloud, fastmail, or your server's address. Leave it empty to only subscribe",
            names_server=True,
        ),
        *_LOGIN,
        AccountField(
            "subscriptions",
            "Subscribed addresses",
            "list",
            hint="Read-only .ics or webcal addresses, such as Google's secret one. "
            "To change them, give all again",
        ),
        AccountField("default", "Calendar for new events", advanced=True),
    ],
    _test_calendar,
)
CONTACTS = Account(
    "contacts",
    "Contacts",
    "Know the names, addresses and birthdays in your address book.",
    [
        AccountField(
            "url",
            "CardDAV address",
            required=True,
            hint="icloud, fastmail, or your server's address",
            names_server=True,
        ),
        *_LOGIN,
    ],
    _test_contacts,
)


class Calendars(Feature):
    """The owner's calendars, as `agent.calendar`."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self._agenda: Agenda | None = None

    def agenda(self) -> "Agenda | None":
        """None if no calendar is set up. A forked agent, which a group may talk to, has none."""
        settings = self.context.config.current().calendar
        if self.memory.home.parent or not (settings.url or settings.subscriptions):
            return None
        if not self._agenda or self._agenda.settings != settings:
            from .agenda import Agenda

            self._agenda = Agenda(settings, self.memory.settings.zone)
        return self._agenda

    def today(
        self, now: datetime | None = None, *, patience: float | None = None
    ) -> "AgendaPeriod | None":
        """Today's events as they were at most five minutes ago. None if there is no calendar."""
        agenda = self.agenda()
        return agenda.day_of(now or datetime.now(UTC), patience) if agenda else None

    def tools(self) -> Iterable[Tool]:
        if not (agenda := self.agenda()):
            return ()
        from .tools import CalendarTools

        return CalendarTools(agenda).tools()

    def briefing(self, now: datetime) -> Mapping[str, Sequence[tuple[int | None, str]]]:
        if not (day := self.today(now)):
            return {}
        coming = (x for x in day.appointments if x.at.end > now and not x.declined)
        return {"Calendar": [(None, each) for each in [*day.problems, *map(str, coming)]]}

    def upcoming(self, now: datetime) -> Iterable[Upcoming]:
        ahead = now + timedelta(minutes=self.memory.settings.proactive.minutes_before)
        if ahead == now or not (day := self.today(ahead)):
            return
        for each in day.appointments:
            at = each.at
            if now < at.start <= ahead and at.is_busy and not (at.all_day or each.declined):
                key, about = f"meeting {at.uid} {at.start}", f"{at.title} {at.people}"
                yield Upcoming(key, f"Coming up: {each}", about, at.start, is_routine=each.repeats)

    @staticmethod
    def accounts() -> Iterable[Account]:
        return [CALENDAR]

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterable[Check]:
        return [CALENDAR.check(home, settings)]


class Contacts(Feature):
    """Follows the owner's address books, as `agent.contacts`."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self._requested: object = None

    def sync(self) -> ImportReport:
        """Take in what has changed on the server."""
        from .address_books import sync_contacts

        if not (settings := self.context.config.current().contacts).url:
            raise SettingsError("No address book is set up. Run `everthread accounts connect`.")
        report = sync_contacts(self.memory.record, settings)
        if report.imported:
            self.context.jobs.request(INDEX_JOB)
        return report

    def briefing(self, now: datetime) -> Mapping[str, Sequence[tuple[int | None, str]]]:
        from .address_books import birthdays

        with self.memory.record.read() as db:
            names = birthdays(db, now.astimezone(self.memory.zone).date())
        return {"Birthdays": [(None, each) for each in names]}

    def jobs(self) -> Mapping[str, JobHandler]:
        return {} if self.memory.home.parent else {CONTACTS_JOB: self._sync_and_tell}

    def periodic(self) -> Iterable[Periodic]:
        return [Periodic(self._request_sync, _LOOK_SECONDS)]

    @staticmethod
    def accounts() -> Iterable[Account]:
        return [CONTACTS]

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterable[Check]:
        return [CONTACTS.check(home, settings)]

    def _request_sync(self) -> None:
        """Once an hour, and as soon as the account is set up or changed."""
        settings = self.context.config.current().contacts
        due = settings, datetime.now(UTC).timestamp() // CONTACTS_SECONDS
        if settings.url and due != self._requested:
            self._requested = due
            self.context.jobs.request(CONTACTS_JOB)

    async def _sync_and_tell(self) -> None:
        """Only what the owner must put right is said, once a week. The rest may pass by itself."""
        from .dav import WrongPassword

        week = f"{datetime.now(UTC):%G-%V}"
        try:
            lines = (await asyncio.to_thread(self.sync)).named
        except WrongPassword as error:
            lines = [f"{error} Run `everthread accounts connect contacts`."]
        except EverthreadError as error:
            log.warning("Contacts are not up to date. %s", error)
            return
        if lines:
            text = "\n".join(["Not all of your contacts are up to date.", *lines])
            key = f"contacts {week} {text}"
            await asyncio.to_thread(self.context.say, text, key=key, origin="external", quiet=True)
