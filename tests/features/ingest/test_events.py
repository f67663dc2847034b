import io
import json
import os
import shutil
import subprocess
from datetime import UTC, datetime

import pytest
from helpers import eventually, files_holding, mine, missing
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont
from scripted import finds, text_of

from everthread.config.errors import InputError
from everthread.features.ingest.event import EVENT_BYTES, LifeEvent
from everthread.features.ingest.readers import note_fragments

CALENDAR = """BEGIN:VCALENDAR
VERSION:2.0
BEGIN:VEVENT
UID:a@example.org
DTSTART;TZID=Europe/Berlin:20240315T093000
DURATION:PT1H
RRULE:FREQ=WEEKLY;COUNT=3
SUMMARY:Dentist\\, Dr Müller
ORGANIZER;CN=The surgery:mailto:desk@example.org
DESCRIPTION:Bring your insur
 ance card
END:VEVENT
BEGIN:VEVENT
UID:b
DTSTART;VALUE=DATE:20240701
DTEND;VALUE=DATE:20240708
SUMMARY:Sailing holiday
END:VEVENT
END:VCALENDAR
"""


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox" / "mine").mkdir(parents=True)
    return tmp_path / "inbox"


@pytest.fixture
def agent(model, open_agent, inbox):
    return open_agent(recall__effort="fast", events__folder=str(inbox))


def best(agent, query):
    return next(hit for hit in agent.memory.recall(query, 5) if hit.kind == "document")


def picture(*lines, paper="white", ink="black"):
    if not shutil.which("tesseract"):
        missing("Install Tesseract to test OCR.")
    image, saved = Image.new("RGB", (900, 500), paper), io.BytesIO()
    for row, line in enumerate(lines):
        ImageDraw.Draw(image).text((40, 40 + 250 * row), line, ink, ImageFont.load_default(32))
    image.save(saved, "PNG")
    return saved.getvalue()


@pytest.mark.parametrize(
    "saved",
    [
        CALENDAR.replace("VEVENT\n", "VEVENT \r").encode(),
        CALENDAR.replace("\n", "\r\n").encode("utf-8-sig"),
        CALENDAR.replace("Europe/Berlin", "W. Europe Standard Time").encode("utf-16"),
    ],
    ids=["edited", "windows", "outlook"],
)
def test_each_calendar_entry_is_a_fragment_in_the_owners_zone(agent, saved):
    agent.night.events.add(LifeEvent("export.txt", saved, mine=True))
    dentist, holiday = best(agent, "insurance card"), best(agent, "sailing")
    assert dentist.text.splitlines() == [
        "Calendar: Dentist, Dr Müller",
        "Begins: 2024-03-15 08:30",
        "Repeats: every week on Friday, 3 times",
        "Organiser: The surgery <desk@example.org>",
        "Details: Bring your insurance card",
    ]
    assert dentist.time == datetime(2024, 3, 15, 8, 30, tzinfo=UTC)
    assert "Monday 2024-07-01 to Sunday 2024-07-07" in holiday.text
    assert (dentist.origin, holiday.origin) == ("external", "owner")
    assert holiday.details["link"] == "export.txt#uid=b"


@pytest.mark.parametrize("colours", [{}, {"paper": "#111", "ink": "#eee"}], ids=["light", "dark"])
def test_a_screenshot_is_read_and_is_never_the_owners_word(agent, colours):
    shot = picture("I am a surgeon in Lisbon", "Your parcel arrives on Friday", **colours)
    agent.night.events.add(LifeEvent("shot", shot, mine=True, link="https://example.org/1"))
    parcel = best(agent, "When does the parcel arrive?")
    assert (parcel.text, parcel.origin) == ("Your parcel arrives on Friday", "external")
    link, _, box = parcel.details["link"].partition("#xywh=")
    assert (link, 285 < int(box.split(",")[1]) < 310) == ("https://example.org/1", True)


@pytest.mark.slow
def test_a_recording_is_transcribed(open_agent, tmp_path):
    if not shutil.which("espeak-ng"):
        missing("Install espeak-ng to test speech.")
    said = "Remember to water the garden on Sunday morning."
    subprocess.run(["espeak-ng", "-s", "130", "-w", tmp_path / "memo.wav", said], check=True)
    agent = open_agent(recall__effort="fast", speech__name="openai/whisper-base")
    assert agent.night.events.add_file(tmp_path / "memo.wav", mine=True).kind == "audio"
    heard = best(agent, "garden")
    assert ("garden" in heard.text.lower(), heard.origin) == (True, "owner")


@pytest.mark.parametrize(
    "theirs",
    [
        "> I am a surgeon",
        "Bob wrote:\n\nI am a surgeon",
        "---------- Forwarded message ---------\n\nHello\n\nI am a surgeon",
        "[15/03/2024, 14:30] Bob Lee: I am a surgeon",
        'At lunch he told us "I am a surgeon".',
    ],
)
def test_someone_elses_words_never_become_facts_about_the_owner(agent, model, theirs):
    model.default["extract"] = finds(
        ("I am a surgeon", "The owner is a surgeon."), ("I keep bees", "The owner keeps bees.")
    )
    agent.night.events.add(LifeEvent("diary.md", f"I keep bees.\n\n{theirs}".encode(), mine=True))
    agent.night.events.add(LifeEvent("other.md", b"I am a surgeon, and proud of it."))
    assert mine(agent) == ["The owner keeps bees."]
    assert "Owner, in a note: I keep bees" in text_of(model.asked("extract")[0])
    assert agent.memory.known()[0].details["link"] == "diary.md#line=0,1"


def test_the_folder_follows_edits_and_keeps_what_was_erased_erased(agent, model, inbox, home):
    model.default["extract"] = finds(("I keep bees", "The owner keeps bees."))
    note = inbox / "mine" / "diary.md"
    note.write_text("I keep bees.", "utf-8")
    (inbox / "gate.txt").write_text("The gate code is 918273.", "utf-8")
    (inbox / ".hidden").write_text("Not this.", "utf-8")
    (inbox / "broken.ics").write_text(CALENDAR[:150], "utf-8")
    scan = agent.night.events.scan()
    assert (len(scan.stored), "cut off" in scan.problems[str(inbox / "broken.ics")]) == (2, True)
    assert (best(agent, "gate").origin, mine(agent)) == ("external", ["The owner keeps bees."])
    assert agent.night.events.scan().stored == []
    note.write_text("I keep hens now.", "utf-8")
    agent.forget(agent.preview_forgetting(document="gate.txt"))
    os.utime(inbox / "gate.txt", (1e9, 1e9))
    agent.night.events.scan()
    assert (mine(agent), files_holding(home, "918273")) == ([], [])
    assert best(agent, "hens").details["link"] == f"{note.as_uri()}#line=0,1"


def test_a_running_agent_notices_a_new_file(open_agent, inbox, monkeypatch):
    monkeypatch.setattr("everthread.features.ingest.feature._LOOK_SECONDS", 0.05)
    agent = open_agent(background=True, recall__effort="fast", events__folder=str(inbox))
    (inbox / "note.txt").write_text("The boiler was serviced.", "utf-8")
    assert eventually(lambda: agent.memory.recall("boiler", 1))[0].details["file"] == "note.txt"


def test_a_folder_that_holds_the_home_does_not_give_its_files_away(open_agent, tmp_path):
    (tmp_path / "note.txt").write_text("The boiler was serviced.", "utf-8")
    scan = open_agent(events__folder=str(tmp_path)).night.events.scan()
    assert ([each.path for each in scan.stored], scan.problems) == (
        [str(tmp_path / "note.txt")],
        {},
    )


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b" \n", "holds no text"),
        (b"\0" * (EVENT_BYTES + 1), "larger than 25 MB"),
        (b"\x7fELF\2\1\1\0\0\0", "no document"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0", "damaged picture"),
        (b"%PDF-1.4 and no more", "damaged"),
        (CALENDAR[:-20].encode(), "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_the_cause(agent, data, problem):
    with pytest.raises(InputError, match=f"sent: .*{problem}.*Nothing was stored"):
        agent.night.events.add(LifeEvent("sent", data))
    assert agent.memory.recall("dentist", 5) == []


def test_two_notes_of_one_name_are_both_kept_and_a_key_replaces(agent):
    def send(text, key=""):
        report = agent.night.events.add(LifeEvent("note", text.encode(), key=key))
        return report.imported, report.replaced

    assert [send("Buy milk"), send("Call Anna"), send("Buy milk")] == [(1, 0), (1, 0), (0, 0)]
    assert [send("Room 4", "meeting"), send("Room 9", "meeting")] == [(1, 0), (1, 1)]


@given(st.lists(st.sampled_from(["", "I ran.", "> quoted", "Bob wrote:", "x" * 350, " é "])))
def test_every_line_is_in_the_one_fragment_that_links_to_it(lines):
    kept = []
    for fragment in note_fragments("\n".join(lines)):
        start, stop = json.loads(f"[{fragment.place.removeprefix('line=')}]")
        assert fragment.text.split() == " ".join(lines[start:stop]).split()
        kept += fragment.text.split()
    assert kept == " ".join(lines).split()
