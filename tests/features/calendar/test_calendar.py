import re
from datetime import UTC, date, datetime

import pytest
from helpers import files_holding, free_port
from radicale_server import PASSWORD, calendar
from serving import browsing, serving
from toolkit import attended, call, offered, results
from websites import Site, redirect

from everthread.features.calendar.address_books import birthdays
from everthread.features.calendar.dav import ChangedElsewhere
from everthread.features.calendar.tools import CalendarTools
from everthread.record.items import load_item

slow = pytest.mark.slow
CHOIR = (
    "UID:choir\nSUMMARY:Choir\nDTSTART;TZID=Europe/London:20310317T170000\nDURATION:PT1H\n"
    "RRULE:FREQ=WEEKLY;BYDAY=MO;COUNT=4\nX-COLOUR:teal\n"
    "BEGIN:VALARM\nACTION:DISPLAY\nDESCRIPTION:Go\nTRIGGER:-PT15M\nEND:VALARM"
)


def event(title, start, end, more=""):
    return f"UID:{title}\nSUMMARY:{title}\nDTSTART:2031{start}00Z\nDTEND:2031{end}00Z\n{more}"


@pytest.fixture
def tools(agent):
    return CalendarTools(agent.calendar.agenda())


def starts(tools):
    return re.findall(
        r"^\w+ 2031-([\d-]+ [\d:]+)", tools.calendar_read("2031-03-01", "2031-05-01"), re.M
    )


def change(tools, action, start, title="Choir", **more):
    version = re.search(r"version (\w+)", tools.calendar_read(start[:10]))[1]
    return tools.calendar_change(action, title, start, version, **more)


def test_an_event_is_added_after_one_approval_that_shows_it(agent, model, dav):
    dav.put("a", event("Dentist", "0317T0900", "0317T1000"))
    model.will(
        call("calendar_read", start="2031-03-17", free_minutes=60),
        call("calendar_add", title="Boiler; Tom, Quay\nHeating", start="2031-03-17T11:00"),
    )
    assert "Free: Monday 2031-03-17 11:00 to 18:00" in results(agent.stream(attended("Book")))[0]
    (asked,) = agent.approvals.pending()
    assert "11:00" in asked.arguments and "Boiler" not in dav.stored()
    agent.approvals.answer(asked.id, "once")
    assert "SUMMARY:Boiler\\; Tom\\, Quay\\nHeating" in dav.stored()
    assert "DTSTART;TZID=Europe/Berlin:20310317T110000" in dav.stored()
    assert not agent.approvals.pending() and PASSWORD not in str(model.requests)


def test_one_occurrence_is_moved_or_cancelled_and_the_rest_of_the_event_stays(tools, dav):
    dav.put("choir", CHOIR)
    change(tools, "move", "2031-03-24T18:00", new_start="2031-03-25T19:30")
    change(tools, "cancel", "2031-03-31T18:00")
    assert starts(tools) == ["03-17 18:00", "03-25 19:30", "04-07 18:00"]
    assert dav.stored().count("X-COLOUR:teal") == dav.stored().count("BEGIN:VALARM") == 2
    change(tools, "move", "2031-03-25T19:30", new_start="2031-03-26")
    assert starts(tools) == ["03-17 18:00", "03-26 19:30", "04-07 18:00"]
    change(tools, "cancel", "2031-03-26T19:30")
    assert starts(tools) == ["03-17 18:00", "04-07 18:00"]


@slow
def test_a_series_moves_with_its_exceptions_and_can_be_cancelled_whole(tools, dav):
    dav.put("choir", CHOIR)
    change(tools, "cancel", "2031-03-31T18:00")
    change(tools, "move", "2031-03-24T18:00", new_start="2031-03-26T20:00", whole_series=True)
    assert starts(tools) == ["03-19 20:00", "03-26 20:00", "04-09 20:00"]
    change(tools, "cancel", "2031-03-26T20:00", whole_series=True)
    assert "Choir" not in dav.stored()


def test_a_change_made_elsewhere_is_never_overwritten(tools, dav):
    dav.put("choir", CHOIR)
    version = re.search(r"version (\w+)", tools.calendar_read("2031-03-17"))[1]
    start = datetime(2031, 3, 17, 17, tzinfo=UTC)
    found = tools.agenda.find("Choir", start, version)
    dav.put("choir", f"LOCATION:The crypt\n{CHOIR}")
    with pytest.raises(ChangedElsewhere):
        tools.calendar_change("cancel", "Choir", "2031-03-17T18:00", version)
    for whole_series in (False, True):  # Between our reading and our writing.
        with pytest.raises(ChangedElsewhere):
            tools.agenda.cancel(found, whole_series=whole_series)
    assert len(starts(tools)) == 4 and "The crypt" in dav.stored()


@slow
def test_free_time_counts_every_calendar_but_not_what_takes_no_time(open_agent, dav):
    declined = f"ORGANIZER:mailto:bo@example.org\nATTENDEE;PARTSTAT=DECLINED:mailto:{dav.name}"
    dav.put("a", event("Early", "0317T0700", "0317T0900"))
    dav.put("b", event("Declined", "0317T0900", "0317T1000", declined))
    dav.put("c", event("Shown as free", "0317T0900", "0317T1000", "TRANSP:TRANSPARENT"))
    dav.put("d", "UID:d\nSUMMARY:Birthday\nDTSTART;VALUE=DATE:20310317")
    with Site() as site:
        site.pages["/key"] = redirect("/work.ics")
        site.pages["/work.ics"] = calendar(event("Work", "0317T1100", "0317T1500"))
        agent = open_agent(**dav.settings(), calendar__subscriptions=[f"{site.url}/key"])
        read = CalendarTools(agent.calendar.agenda()).calendar_read
        assert re.findall(r"Free: .* (\S+ to \S+)", read("2031-03-17", free_minutes=30)) == [
            "10:00 to 12:00",
            "16:00 to 18:00",
        ]
        assert "19:00 to 22:00" in read("2031-03-17T19:00", "2031-03-17T22:00", 60)
        assert "Work | in 127.0.0.1 | read-only" in read("2031-03-17")


@slow
def test_whole_days_and_repeats_are_added_as_they_are_read(agent, model, tools):
    weekly = {"start": "2031-03-24T08:00", "repeat": "FREQ=WEEKLY;UNTIL=20310331"}
    model.will(call("calendar_add", title="Sailing", start="2031-06-02", end="2031-06-04"))
    model.will(call("calendar_add", title="Swim", **weekly))
    agent.ask(attended("Add them", grants=["calendar_add"]))
    assert "Monday 2031-06-02 to Wednesday 2031-06-04" in tools.calendar_read("2031-06-04")
    assert tools.calendar_read("2031-06-05") == "No events."
    assert starts(tools) == ["03-24 08:00", "03-31 08:00"]


@slow
def test_a_server_that_is_down_is_not_taken_for_an_empty_day(model, open_agent):
    assert open_agent().ask("Hello") and "calendar_read" not in offered(model)
    down = f"http://127.0.0.1:{free_port()}"
    agent = open_agent(calendar__url=down, calendar__subscriptions=[f"{down}/secret-key"])
    said = CalendarTools(agent.calendar.agenda()).calendar_read("2031-03-17")
    assert said.count("Incomplete. 127.0.0.1 cannot be reached") == 2 and "secret" not in said
    assert "secret-key" not in agent.config.text()


@slow
def test_set_up_tests_the_connection_and_doctor_has_a_row_for_each(cli, open_agent, dav, configure):
    given = {"url": dav.url, "user": dav.name}
    accounts = open_agent().accounts
    with pytest.raises(Exception, match="does not accept the user and password"):
        accounts.connect("calendar", {**given, "password": "wrong"})
    for name in ("calendar", "contacts"):
        accounts.connect(name, {**given, "password": PASSWORD})
    rows = cli("doctor").out
    assert "1 calendar (" in rows and "0 cards in " in rows
    configure(calendar__password="changed")
    assert "does not accept" in cli("doctor").out


def test_contacts_become_people_follow_the_server_and_stay_forgotten(agent, dav, home):
    vera = "FN:Vera Lind\nN:Lind;Vera;;;\nNICKNAME:Vivi\nBDAY:1980-05-09\nEMAIL:vera@{}.example"
    dav.put_card("vera", vera.format("old"))
    dav.put_card("tom", "FN:Tomas Berg\nN:Berg;Tomas;;;\nBDAY:1980-05-19\nTEL:+15550177")
    dav.put_card("bo", "FN:Bo Ek\nN:Ek;Bo;;;")
    assert agent.contacts.sync().imported == 3
    assert agent.contacts.sync().imported == 0
    with agent.memory.record.read() as db:
        assert birthdays(db, date(2031, 5, 9)) == ["Vera Lind"]
    agent.forget(agent.preview_forgetting(agent.memory.recall("Tomas Berg", 1)[0].id))
    dav.put_card("vera", vera.format("new"))
    dav.client.delete("people/bo.vcf")
    agent.contacts.sync()
    (card,) = agent.memory.entities.overview("Vivi").newest
    assert "vera@new.example" in card.text and "Birthday: 9 May 1980" in card.text
    assert [hit.text for hit in agent.memory.recall("Contact", 9)] == [card.text]
    assert files_holding(home, "15550177") == []


def test_the_briefing_has_the_day_and_a_meeting_is_raised_once_with_what_is_remembered(
    model, open_agent, dav
):
    dav.put("a", event("Boiler repair", "0317T1300", "0317T1400", "LOCATION:Home"))
    dav.put("b", event("Haircut", "0317T1400", "0317T1500"))
    dav.put_card("vera", "FN:Vera Lind\nN:Lind;Vera;;;\nBDAY:1980-03-17")
    settings = dav.settings() | dav.settings("contacts")
    agent = open_agent(proactive__enabled=True, recall__effort="fast", **settings)
    agent.contacts.sync()
    agent.memory.remember("The boiler repair is under warranty, so I must not pay for it")
    for minutes in range(5 * 60, 16 * 60, 20):
        agent.schedules.run_due(datetime(2031, 3, 17, *divmod(minutes, 60), tzinfo=UTC))
    briefing, warning = (each.text for each in agent.threads.replies_after(0))
    assert "• 14:00–15:00 Boiler repair (Home)\n• 15:00–16:00 Haircut" in briefing
    assert "Birthdays\n• Vera Lind" in briefing
    assert warning.startswith("Coming up: 14:00–15:00 Boiler") and "under warranty" in warning
    assert not model.asked()
    with agent.memory.record.read() as db:
        assert not any(load_item(db, int(x.id)).is_trusted for x in agent.threads.replies_after(0))


@slow
@pytest.mark.parametrize(
    ("start", "hour"),
    [
        (';TZID="W. Europe Standard Time":20310317T180000', "T18:00"),
        (":20310317T180000", "T18:00"),
        (";VALUE=DATE:20310317", ""),
    ],
)
def test_other_programs_ways_to_give_a_time_survive_a_change(tools, dav, start, hour):
    zone = (
        "BEGIN:VTIMEZONE\nTZID:W. Europe Standard Time\nBEGIN:STANDARD\nDTSTART:16010101T030000\n"
        "TZOFFSETFROM:+0100\nTZOFFSETTO:+0100\nEND:STANDARD\nEND:VTIMEZONE\nBEGIN:VEVENT"
    )
    text = calendar(f"UID:a\nSUMMARY:Choir\nDTSTART{start}\nRRULE:FREQ=DAILY;COUNT=3")
    dav.client.put("home/a.ics", content=text.replace("BEGIN:VEVENT", zone)).raise_for_status()
    change(tools, "cancel", f"2031-03-17{hour}")
    change(tools, "move", f"2031-03-18{hour}", new_start="2031-03-25")
    days = re.findall(r"^\w+ 2031-(.+?) \|", tools.calendar_read("2031-03-01", "2031-04-01"), re.M)
    assert days == [f"{day}{hour}".replace("T", " ") for day in ("03-19", "03-25")]
    assert "Choir" in tools.calendar_read("2031-03-25")


@slow
def test_today_shows_the_days_events_as_text(agent, dav):
    day = datetime.now(agent.memory.zone).date()
    dav.put(
        "a",
        f"UID:a\nSUMMARY:<b>Dentist</b>\nLOCATION:Quay 1\n"
        f"DTSTART:{day:%Y%m%d}T093000\nDURATION:PT1H",
    )
    dav.put("b", f"UID:b\nSUMMARY:Bin day\nDTSTART;VALUE=DATE:{day:%Y%m%d}")
    agent.calendar.today()
    with serving(agent) as served, browsing(served, "today") as page:
        shown = page.get_by_role("region", name="Calendar").inner_text()
    assert all(x in shown for x in ("<b>Dentist</b>", "09:30–10:30", "Quay 1", "Bin day"))
