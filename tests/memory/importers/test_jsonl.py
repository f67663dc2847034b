import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from helpers import write_history
from hypothesis import given
from hypothesis import strategies as st

from everthread.config.errors import InputError
from everthread.memory.importers import storing
from everthread.memory.importers.base import ImportOptions
from everthread.memory.importers.input_files import InputFile
from everthread.memory.importers.jsonl import JsonLines
from everthread.memory.importers.times import parse_time

GOOD = '{"id": "m1", "time": "2026-03-15T14:30:00Z", "speaker": "Аня", "text": "Привет"}'


def read(path, me=None):
    return list(JsonLines(InputFile.at(path), ImportOptions(UTC, me)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path, encoding):
    (tmp_path / "h.jsonl").write_bytes(f"\r\n{GOOD}  \r\n\r\n".encode(encoding))
    (line,) = read(tmp_path / "h.jsonl")
    assert (line.speaker, line.text, line.thread, line.role) == ("Аня", "Привет", "h", "other")


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-03-15T14:30:00Z",
        "2026-03-15 15:30",
        "2026-03-15T17:30:00.000+0300",
        "2026/03/15 15:30",
        "15.03.2026 15:30",
        "3/15/2026 3:30 PM",
        "March 15th, 2026 at 3:30 pm",
        "Sun, 15 Mar 2026 14:30:00 GMT",
        "Sun Mar 15 2026 17:30:00 GMT+0300 (Moscow Standard Time)",
        "2026-03-15 09:30 EST",
        1773585000,
        1773585000000,
        "20260315153000",
    ],
)
def test_dates_are_read_as_people_spell_them(spelling):
    assert parse_time(spelling, ZoneInfo("Europe/Berlin")) == datetime(
        2026, 3, 15, 14, 30, tzinfo=UTC
    )


@pytest.mark.parametrize(
    "spelling", ["01/02/2026", "March 15", "14:30", "soon", "2026-03-15 10:00 IST"]
)
def test_a_date_that_is_not_certain_is_refused(spelling):
    with pytest.raises(ValueError, match="Write it like"):
        parse_time(spelling, UTC)


def test_other_dates_in_the_file_settle_the_order_of_day_and_month(tmp_path):
    path = write_history(
        tmp_path / "h.jsonl",
        {"text": "a", "time": "01/02/2026"},
        {"text": "b", "time": "25/02/2026"},
    )
    assert read(path)[0].time == datetime(2026, 2, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (GOOD[:40].encode(), "not one whole JSON object"),
        (b"[1]", "JSON array"),
        (b"1", "not a JSON object"),
        (b'{"a":' * 100_000, "nested too deeply"),
        (GOOD.replace('"time"', '"tiem"').encode(), 'no "time"'),
        (GOOD.replace("Привет", "Пока").encode(), "another message with the id 'm1'"),
        (GOOD.replace("}", ', "role": "boss"}').encode(), '"role"'),
        (GOOD.encode("cp1251"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_line_is_named_and_nothing_is_imported(memory, tmp_path, broken, cause):
    fine = write_history(tmp_path / "fine.jsonl", "Hello")
    (tmp_path / "h.jsonl").write_bytes(GOOD.encode() + b"\n\n" + broken)
    with pytest.raises(InputError, match=f"h.jsonl, line 3: .*{cause}.*Nothing was imported"):
        memory.import_files([fine, tmp_path / "h.jsonl"])
    assert memory.threads.all() == []


def test_an_interrupted_import_resumes_and_adds_nothing_twice(open_agent, tmp_path, monkeypatch):
    monkeypatch.setattr(storing, "_BATCH_LINES", 4)
    agent, texts = open_agent(), [f"Message {number}" for number in range(10)]
    path = write_history(tmp_path / "h.jsonl", *texts)

    def interrupt(stage, done, total):
        if stage.startswith("Storing"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        agent.memory.import_file(path, progress=interrupt)
    agent.threads.rename("h", "renamed")
    report = agent.memory.import_file(path)
    assert (report.imported, report.already_stored, report.threads) == (6, 4, ["renamed"])
    assert agent.memory.import_file(path).imported == 0
    assert [message.text for message in agent.threads.history("renamed")] == texts


def test_me_names_the_owner_even_on_a_repeat(open_agent, tmp_path):
    agent = open_agent()
    path = write_history(
        tmp_path / "h.jsonl", {"text": "Hi", "speaker": "Anna"}, {"text": "Yo", "speaker": "Bo"}
    )
    agent.memory.import_file(path)
    with pytest.raises(InputError, match="No speaker is named 'Ana'; there are Anna, Bo"):
        agent.memory.import_file(path, me="Ana")
    agent.memory.import_file(path, me="anna")
    assert [message.role for message in agent.threads.history("h")] == ["user", "other"]


def test_a_small_import_repeated_with_me_is_mined_as_the_owners(agent, model, tmp_path):
    path = write_history(tmp_path / "h.jsonl", {"text": "I keep bees now", "speaker": "Anna"})
    agent.memory.import_file(path)
    agent.work()
    asked = len(model.asked("extract"))
    assert "Now marked as yours: 1." in str(agent.memory.import_file(path, me="Anna"))
    agent.work()
    assert len(model.asked("extract")) == asked + 1


def test_a_deleted_thread_does_not_come_back_under_any_file_name(open_agent, tmp_path):
    agent = open_agent()
    agent.memory.import_file(write_history(tmp_path / "h.jsonl", "Old secret"))
    agent.threads.delete("h")
    for name in ("h.jsonl", "h (1).jsonl"):
        report = agent.memory.import_file(write_history(tmp_path / name, "Old secret", "New"))
        assert (report.imported, report.erased) == (1, 1)


@given(
    st.lists(st.text(st.characters(exclude_characters="\0", codec="utf-8")), min_size=1),
    st.booleans(),
)
def test_any_text_comes_out_as_it_went_in(tmp_path, texts, escaped):
    lines = (json.dumps({**json.loads(GOOD), "text": text}, ensure_ascii=escaped) for text in texts)
    (tmp_path / "h.jsonl").write_text("\n".join(lines), encoding="utf-8")
    assert [line.text for line in read(tmp_path / "h.jsonl")] == texts


@given(st.binary(max_size=200))
def test_any_bytes_are_read_or_refused_with_a_message(tmp_path, data):
    (tmp_path / "h.jsonl").write_bytes(data)
    try:
        assert read(tmp_path / "h.jsonl") == []
    except InputError as error:
        assert "Nothing was imported" in str(error)
