from datetime import UTC

import pytest
from babel import Locale
from babel.dates import format_date, format_time
from exports import ANDROID, IOS, MARCH, write, zipped

from everthread.memory.importers.base import MEDIA, SYSTEM, ImportOptions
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
    assert report.skipped == {MEDIA: 1, SYSTEM: 2, "other files of the export": 1}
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
        "15/3/67 14:30 -",
        "۱۴۰۲/۱۲/۲۵،\u200f ۱۴:۳۰ -",
        "[١٤٤٥\u200f/٩\u200f/٥ هـ، ٢:٣٠:٠٠ م]",
        "15/03/2024 14:30:00:",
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


@pytest.mark.parametrize(
    "name", ["el", "ms", "hi", "ar", "bg", "vi", "zh_TW", "fi", "tr", "es_MX", "fr_CA", "ta", "hu"]
)
def test_both_clocks_of_a_locale_are_read_as_its_data_writes_them(tmp_path, name):
    locale, moments = Locale.parse(name), [MARCH.replace(hour=hour) for hour in (0, 9, 12, 14, 23)]
    for clock in ("short", locale.datetime_skeletons["hm"], locale.datetime_skeletons["Bhm"]):
        joined = locale.datetime_formats["short"].replace("'", "")
        stamps = [
            joined.format(format_time(x, clock, locale=locale), format_date(x, "short", locale))
            for x in moments
        ]
        assert times(tmp_path / "chat.txt", *(f"{each} -" for each in stamps)) == moments


def texts(tmp_path, chat):
    file = InputFile.at(write(tmp_path / "chat.txt", chat))
    return [line.text for line in importer_for(file)(file, ImportOptions(UTC))]


@pytest.mark.parametrize(
    "inside",
    [
        "20/04/2026 10:30 - Lisbon to Oslo\n27/04/2026 18:00 - Oslo to Lisbon",
        "20/04/2026, 10:30 - Lisbon to Oslo",
        "20/04/2026, 10:30 - Flight: TP 764",
        "15/03/2026, 18:00 - Dinner\nBring wine",
        "01/01/2020, 10:00 - We met",
        "3/16/26, 09:00 - Vera: Come at nine",
    ],
)
def test_dated_lines_inside_a_message_stay_in_it(tmp_path, inside):
    chat = (
        f"15/03/2026, 14:30 - Anna: Plans\n{inside}\n"
        "16/03/2026, 14:31 - Max: Thanks\n16/03/2026, 14:32 - Anna: Bye\n"
        "17/03/2026, 14:32 - Max: Bye\n"
    )
    assert texts(tmp_path, chat) == [f"Plans\n{inside}", "Thanks", "Bye", "Bye"]


def test_a_direction_mark_does_not_make_a_text_a_notice(tmp_path):
    chat = (
        "[15/03/2026, 14:30:00] Gym INFO: We close at six\n"
        "[15/03/2026, 14:31:00] Max: \u200eThe code is 5521\n"
        "\u200e[15/03/2026, 14:32:00] Max: \u200ePOLL:\nWhere?\n\u200eOPTION: Thai (2 votes)\n"
        "\u200e[15/03/2026, 14:33:00] Max: Unser Hotel \u200eBild weggelassen\n"
    )
    poll = "POLL:\nWhere?\nOPTION: Thai (2 votes)"
    assert texts(tmp_path, chat) == ["We close at six", "The code is 5521", poll, "Unser Hotel"]


@pytest.mark.parametrize(
    "note",
    [
        "My diary\n15/03/2026 10:30 - Dentist: bring the card\n",
        "15/03/2026 10:30 - Dentist: bring the card\n16/03/2026 09:00 - Called mum\n",
        "15/03/2026 10:30 - Ran 5 km\n16/03/2026 09:00 - Todo: call mum\n",
        "".join(f"1{day}/03/2026 10:30 - Task {day}: done\n" for day in range(3, 8)),
    ],
)
def test_a_note_whose_lines_start_with_dates_is_a_document(bring, tmp_path, note):
    assert bring(write(tmp_path / "note.txt", note)).kind == "document"


def chat_with(name):
    return f"15/03/2026, 14:30 - {name}: ok\n15/03/2026, 14:31 - Max: Bye, {name}\n"


@pytest.mark.parametrize("name", ["chat.txt", "WhatsApp Chat.txt", "export.txt"])
def test_two_chats_in_files_of_one_name_stay_apart(bring, stored, tmp_path, name):
    for other in ("Anna", "Boris", "Anna"):
        bring(write(tmp_path / name, chat_with(other)))
    speakers = sorted([said[0] for said in thread] for thread in stored().values() if thread)
    assert speakers == [["Anna", "Max"], ["Boris", "Max"]]


def test_a_chat_in_a_zipped_folder_of_notes_does_not_hide_them(memory, tmp_path):
    files = {"notes/chat.txt": chat_with("Anna"), "notes/key.md": "The key is under the pot."}
    reports = memory.import_files([zipped(tmp_path / "notes.zip", files)], wait=False)
    assert [(each.imported, each.skipped) for each in reports] == [(2, {}), (1, {})]
