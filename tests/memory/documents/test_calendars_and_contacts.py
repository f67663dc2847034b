from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from everthread.agent import Attachment, Incoming
from everthread.memory.reading.calendars import read_calendar
from everthread.memory.reading.reader import read_document

BERLIN, NOW = ZoneInfo("Europe/Berlin"), datetime(2031, 1, 1, tzinfo=UTC)
CALL = "UID:1\nSUMMARY:Team call\nDTSTART;TZID=America/New_York:20310303T200000\n"
CHOIR = "UID:2\nSUMMARY:Choir\nDTSTART:20310301T180000Z\n"


def calendar(*events, head=""):
    body = "".join(f"BEGIN:VEVENT\n{each.strip()}\nEND:VEVENT\n" for each in events)
    return f"BEGIN:VCALENDAR\nVERSION:2.0\n{head}{body}END:VCALENDAR\n"


def dates(text):
    lines = read_calendar(text, BERLIN, NOW).text.splitlines()
    return [each.removeprefix("When: ") for each in lines if each.startswith("When: ")]


def test_a_repeat_has_its_true_dates_across_both_clock_changes_less_its_exceptions():
    text = calendar(
        CALL + "RRULE:FREQ=WEEKLY;BYDAY=MO;UNTIL=20310407\nEXDATE:20310318T000000Z",
        "UID:1\nSUMMARY:Late call\nRECURRENCE-ID:20310325T000000Z\nDTSTART:20310326T090000Z",
        CALL + "RECURRENCE-ID;TZID=America/New_York:20310331T200000\nSTATUS:CANCELLED",
    )
    assert dates(text) == [
        "Tuesday 2031-03-04 02:00",
        "Tuesday 2031-03-11 01:00",
        "Wednesday 2031-03-26 10:00",
        "Tuesday 2031-04-08 02:00",
    ]
    said = read_calendar(text, BERLIN, NOW).text
    assert "every week on Tuesday" in said and "Moved from: Tuesday 2031-03-25 01:00" in said


@pytest.mark.parametrize(
    ("times", "right"),
    [
        ('DTSTART;TZID="Pacific Standard Time":20310701T100000', "Tuesday 2031-07-01 19:00"),
        ("DTSTART:20310701T100000", "Tuesday 2031-07-01 10:00"),
        ("DTSTART;VALUE=DATE:20310701", "Tuesday 2031-07-01"),
        ("DTSTART:20310701\nDTEND:20310703", "Tuesday 2031-07-01 to Wednesday 2031-07-02"),
        (
            "DTSTART;TZID=Asia/Tokyo:20310701T000000\nDTEND;TZID=Asia/Tokyo:20310702T000000\n"
            "X-MICROSOFT-CDO-ALLDAYEVENT:TRUE",
            "Tuesday 2031-07-01",
        ),
    ],
)
def test_a_time_is_told_in_the_owners_zone_and_a_whole_day_stays_its_day(times, right):
    assert dates(calendar(f"SUMMARY:Review\n{times}")) == [right]


def test_two_files_may_each_mean_another_zone_by_one_name():
    for offset, hour in (("+0500", "07"), ("-0300", "15")):
        zone = (
            "BEGIN:VTIMEZONE\nTZID:Customized Time Zone\nBEGIN:STANDARD\nDTSTART:16010101T000000\n"
            f"TZOFFSETFROM:{offset}\nTZOFFSETTO:{offset}\nEND:STANDARD\nEND:VTIMEZONE\n"
        )
        text = calendar("DTSTART;TZID=Customized Time Zone:20310701T100000", head=zone)
        assert dates(text) == [f"Tuesday 2031-07-01 {hour}:00"]


def test_an_endless_rule_is_listed_within_the_limit_that_the_report_states():
    read = read_calendar(calendar("DTSTART:20010101T090000Z\nRRULE:FREQ=DAILY"), BERLIN, NOW)
    assert len(read.pages) == 401 and "at most 400" in read.notes[0]
    assert "2031-01-02 10:00" in read.text


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        ("DTSTART:20310302T180000Z\nDTSTART:20310302T190000Z", "more than one"),
        ("DTSTART:soon", "damaged"),
        ("LOCATION:Here", "no date"),
        ("DTSTART;TZID=Middle Earth:20310302T180000", "time zone"),
        ("DTSTART:20310302T180000Z\nRRULE:FREQ=SECONDLY", "too often"),
        ("DTSTART:20310302T180000Z\nRRULE:FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30", "no day"),
    ],
)
def test_an_odd_entry_is_named_and_the_rest_kept(odd, cause):
    read = read_calendar(calendar(f"SUMMARY:Odd\n{odd}", CHOIR), BERLIN, NOW)
    assert read.text == "Calendar: Choir\nWhen: Saturday 2031-03-01 19:00"
    assert len(read.faults) == 1 and "Odd" in read.faults[0] and cause in read.faults[0]


CARDS = """BEGIN:VCARD
VERSION:2.1
N;CHARSET=UTF-8;ENCODING=QUOTED-PRINTABLE:Lind;=56=C3=
=A9=72=61;;;
TEL;CELL;PREF:+15550100
X-ANDROID-CUSTOM:vnd.android.cursor.item/nickname;Vivi;1;;;
PHOTO;ENCODING=BASE64;JPEG:/9j/4AAQ
 SkZJRgAB

END:VCARD
BEGIN:VCARD
VERSION:3.0
FN:Tomas Berg
item1.ADR;type=HOME:;;1 Quay\\, rear;Bergen;;5003;Norway
item2.X-ABRELATEDNAMES:Ida
item2.X-ABLabel:_$!<Mother>!$_
BDAY;X-APPLE-OMIT-YEAR=1604:1604-05-09
END:VCARD
BEGIN:VCARD
VERSION:4.0
ORG:Quay Heating;
TEL;VALUE=uri;TYPE="work,voice":tel:+15550111
END:VCARD
"""


@pytest.mark.parametrize("saved", [CARDS.encode(), CARDS.replace("\n", "\r\n").encode("utf-16")])
def test_cards_of_each_version_are_read_as_phones_write_them(saved):
    assert [each.text.splitlines() for each in read_document("all", saved).pages] == [
        ["Contact: Véra Lind", "Phone (cell): +15550100", "Also called: Vivi"],
        [
            "Contact: Tomas Berg",
            "Address (home): 1 Quay, rear, Bergen, 5003, Norway",
            "Related (Mother): Ida",
            "Birthday: 9 May",
        ],
        ["Contact: Quay Heating", "Organisation: Quay Heating", "Phone (work): +15550111"],
    ]


def test_a_folder_gives_dated_events_and_people_and_names_the_odd_entry(cli, memory, tmp_path):
    (folder := tmp_path / "phone").mkdir()
    (folder / "all.vcf").write_text(CARDS, "utf-8")
    text = calendar(CALL + "RRULE:FREQ=WEEKLY;COUNT=3", "SUMMARY:Odd\nDTSTART:soon")
    (folder / "work.ics").write_text(text, "utf-8")
    said = cli("import", folder, "--no-wait")
    assert "Odd" in said.out + said.err
    hits = cli("recall", "call", "--since", "2031-03-10", "--until", "2031-03-12", "--json").json
    assert [each["text"] for each in hits] == [
        "Calendar: Team call\nWhen: Tuesday 2031-03-11 00:00"
    ]
    vera = memory.entities.get("Vivi")
    assert (vera.name, vera.type) == ("Véra Lind", "person")


def test_an_attached_invitation_reaches_the_model_in_the_owners_zone(
    model, open_agent, monkeypatch
):
    monkeypatch.setenv("EVERTHREAD_TIMEZONE", "Europe/Berlin")
    open_agent().ask(Incoming("When?", [Attachment("invite.ics", calendar(CALL).encode())]))
    assert "Tuesday 2031-03-04 02:00" in str(model.requests[-1])
