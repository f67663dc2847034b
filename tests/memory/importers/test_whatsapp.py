from datetime import UTC

import pytest
from exports import ANDROID, IOS, MARCH, write, zipped

from everthread.memory.importers.base import ImportOptions
from everthread.memory.importers.formats import importer_for
from everthread.memory.importers.input_files import InputFile
from everthread.memory.importers.times import DateOrderNeeded
from everthread.memory.importers.whatsapp import WhatsApp


def times(path, *stamps, order=None):
    write(path, "".join(f"{stamp} Bo: Hi\n" for stamp in stamps))
    return [
        line.time for line in WhatsApp(InputFile.at(path), ImportOptions(UTC, date_order=order))
    ]


@pytest.mark.parametrize(
    ("archive", "name", "text"),
    [
        ("x.zip", "WhatsApp Chat with Аня.txt", ANDROID),
        ("WhatsApp Chat - Аня (1).zip", "_chat.txt", IOS),
    ],
    ids=["android", "ios"],
)
def test_a_chat_is_read_from_either_phone(bring, stored, memory, tmp_path, archive, name, text):
    report = bring(zipped(tmp_path / archive, {name: text, "scan.pdf": "%PDF-"}), me="max")
    assert stored() == {
        "WhatsApp: Аня": [
            ("Аня", "other", "I live in Lisbon"),
            ("Аня", "other", "Note: come\n\n" + text.splitlines()[5]),
            ("Max", "owner", "Thanks"),
            ("Max", "owner", "Thanks"),
        ]
    }
    assert list(report.skipped.values()) == [2, 1, 1]
    assert memory.threads.history("WhatsApp: Аня", 9)[0].time == MARCH


@pytest.mark.parametrize(
    "stamp",
    [
        "15.03.24, 14:30 -",
        "15.03.24, 2:30 nachm. -",
        "15/3/24, 2:30 p.\xa0m. -",
        "15-03-2024 14:30 -",
        "2024-03-15 14:30 -",
        "2024-03-15, 14 h 30 -",
        "15/03/2024 à 14:30 -",
        "[15.3.2024 klo 14.30.00]",
        "[2024/3/15 下午2:30:00]",
        "2024. 3. 15. 오후 2:30 -",
        "[15/3/2567 14:30:00]",
        "١٥/٣/٢٠٢٤، ٢:٣٠ م -",
        "[2:30 pm, 15/03/2024]",
    ],
)
def test_each_regions_way_with_times_is_read(tmp_path, stamp):
    assert times(tmp_path / "chat.txt", stamp) == [MARCH]


def test_midnight_and_noon_are_told_apart(tmp_path):
    read = times(tmp_path / "chat.txt", "3/15/24, 12:05 AM -", "3/15/24, 12:05 PM -")
    assert [time.hour for time in read] == [0, 12]


def test_a_later_date_settles_the_order_and_otherwise_the_owner_does(tmp_path):
    path, early = tmp_path / "chat.txt", "01/02/24, 10:00 -"
    assert times(path, early, "13/02/24, 10:00 -", order="mdy")[0].month == 2
    assert times(path, early, "01/13/24, 10:00 -")[0].month == 1
    with pytest.raises(DateOrderNeeded, match=r"day \(dmy\) or the month \(mdy\).*--date-order"):
        times(path, early, "02/02/24, 10:00 -")
    assert times(path, early, order="mdy")[0].month == 1
    with pytest.raises(DateOrderNeeded, match="year"):
        times(path, "24/03/15, 10:00 -", "24/03/16, 10:00 -")


def test_the_command_takes_the_order(cli, tmp_path):
    path = write(tmp_path / "chat.txt", "01/02/24, 10:00 - Bo: Hi")
    assert (cli("import", path).code, cli("import", path, "--date-order", "x").code) == (1, 1)
    assert (
        cli("import", path, "--date-order", "dmy", "--no-wait", "--json").json[0]["imported"] == 1
    )


def test_a_renamed_contact_is_the_same_chat_and_a_shared_greeting_is_not(
    open_agent, bring, stored, tmp_path
):
    def chat(name, *texts):
        lines = (f"15/03/2024, 14:30 - {name}: {text}\n" for text in texts)
        return write(tmp_path / f"WhatsApp Chat with {name}.txt", "".join(lines))

    agent = open_agent()
    bring(chat("Bo", "Hi", "Code 4417", "a", "b", "c", "d"))
    agent.forget(agent.preview_forgetting(matching="4417"))
    report = bring(chat("Boris", "Hi", "Code 4417", "a", "b", "c", "d", "e"))
    assert (report.imported, report.erased, report.threads) == (1, 1, ["WhatsApp: Bo"])
    assert bring(chat("Cy", "Hi", "x")).imported == len(stored()["WhatsApp: Cy"]) == 2


def test_a_log_is_not_a_chat(tmp_path):
    assert not importer_for(
        InputFile.at(write(tmp_path / "a.txt", "[2024-03-15 10:00:00] INFO: up"))
    )
