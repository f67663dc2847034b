import json
from datetime import UTC, datetime

import exports
import pytest
from exports import MARCH, chatgpt, telegram, write, zipped
from helpers import files_holding

from everthread.config.errors import InputError
from everthread.memory.importers import storing
from everthread.memory.index import vectors

WITH_A_MODEL = [
    ("user", "owner", "Аня lives here"),
    ("assistant", "agent", "It is Lisbon."),
    ("user", "owner", "Thanks"),
]
WITH_A_FRIEND = [
    ("Аня", "other", "I live in Lisbon"),
    ("Аня", "other", "Come & see\n<soon>"),
    ("Dr Who", "other", "I am a surgeon"),
    ("Max", "owner", "Thanks"),
]
SAMPLES = {
    "ChatGPT: Trip to Lisbon": ("conversations.json", exports.chatgpt_sample(), WITH_A_MODEL, 7),
    "Claude: Trip to Lisbon": ("conversations.json", exports.claude_sample(), WITH_A_MODEL, 5),
    "Claude Code: trip": ("s1.jsonl", exports.claude_code_sample(), WITH_A_MODEL, 7),
    "list": ("list.json", exports.openai_sample(), WITH_A_MODEL, 3),
    "Telegram: Аня": ("result.json", exports.telegram_sample(), WITH_A_FRIEND, 2),
}
CASES = [
    *SAMPLES.items(),
    ("Telegram: Аня", ("messages.html", exports.telegram_page(), WITH_A_FRIEND, 2)),
]
each_sample = pytest.mark.parametrize(("thread", "sample"), CASES, ids=[x for x, _ in CASES])


@each_sample
def test_an_export_keeps_what_was_said_however_it_is_packed_or_saved(
    bring, stored, memory, tmp_path, thread, sample
):
    name, content, expected, skipped = sample
    path = write(tmp_path / "export" / name, content)
    report = bring(path, me="Max")
    assert stored() == {thread: expected}
    assert (report.threads, sum(report.skipped.values())) == ([thread], skipped)
    assert memory.threads.history(thread, 9)[0].time == MARCH
    on_windows = path.read_text("utf-8").replace("\n", "\r\n")
    for again in (
        path.parent,
        zipped(tmp_path / "download.zip", {f"export/{name}": content, "__MACOSX/._x.json": "\0"}),
        write(tmp_path / "bom" / name, on_windows.encode("utf-8-sig")),
        write(tmp_path / "wide" / "no ending", on_windows.encode("utf-16")),
    ):
        report = bring(again, me="Max")
        assert (report.imported, report.already_stored) == (0, len(expected))


@each_sample
def test_a_cut_off_export_is_named_and_nothing_is_imported(bring, stored, tmp_path, thread, sample):
    path = write(tmp_path / sample[0], sample[1])
    with pytest.raises(InputError, match=f"{sample[0]}: is cut off.*Nothing was imported"):
        bring(write(path, path.read_bytes()[:-40]))
    assert stored() == {}


def test_shards_are_one_import_and_what_lies_beside_them_is_counted(bring, stored, tmp_path):
    files = {
        "conversations-000.json": [chatgpt("a", "New chat", "One")],
        "conversations-001.json": [chatgpt(key, "New chat", key) for key in "bc"],
        "chat.html": "<html>One</html>",
        "user.json": {"email": "max@example.org"},
        "file-1/scan.pdf": "%PDF-broken",
        "file-2.png": b"\x89PNG",
    }
    inner = zipped(tmp_path / "inner.zip", files).read_bytes()
    report = bring(zipped(tmp_path / "export.zip", {"Activity/Conversations.zip": inner}))
    assert (report.format, report.imported, len(stored())) == ("ChatGPT", 3, 3)
    assert report.skipped == {"other files": 1, "other files of the export": 3}


def test_a_newer_export_adds_what_is_new_but_not_what_was_erased(
    open_agent, bring, stored, tmp_path
):
    agent, path = open_agent(), tmp_path / "conversations.json"
    bring(write(path, [chatgpt("a", "Locker 4417", "My code is 4417", "Noted", "Bye")]))
    agent.forget(agent.preview_forgetting(matching="4417"))
    assert files_holding(agent.home.root, "4417") == []
    agent.threads.rename("ChatGPT: Untitled", "mine")
    newer = [chatgpt("a", "Renamed", "My code is 4417", "Noted", "Bye!", "See you")]
    report = bring(write(path, newer))
    assert (report.imported, report.erased) == (1, 2)
    assert report.skipped == {"edited since they were imported": 1}
    assert [text for _, _, text in stored()["mine"]] == ["Bye", "See you"]


def test_an_interrupted_export_goes_on_in_the_same_thread(bring, stored, tmp_path, monkeypatch):
    monkeypatch.setattr(storing, "_BATCH_LINES", 2)
    path = write(tmp_path / "c.json", [chatgpt("a", "Count", *"12345")])

    def interrupt(stage, done, total):
        if stage.startswith("Storing"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bring(path, progress=interrupt)
    assert bring(path).imported == 3
    assert [text for _, _, text in stored()["ChatGPT: Count"]] == list("12345")


def test_keywords_work_at_once_and_vectors_come_newest_first(bring, memory, tmp_path):
    old = chatgpt("b", "Old", exports.said("user", "Older", create_time=1.5e9))
    bring(write(tmp_path / "c.json", [chatgpt("a", "New", "The xylophone \udc00 broke"), old]))
    with memory.record.read() as db:
        assert list(vectors.unembedded(db, "any")) == [1, 2]
    assert memory.recall("xylophones", limit=1)[0].text == "The xylophone ? broke"


def test_telegram_knows_its_owner_and_keeps_chats_apart(bring, stored, tmp_path):
    rich = {"blocks": [{"text": {"text": [{"text": "Long "}, {"text": {"text": "post"}}]}}]}
    chats = [
        telegram("Bo", 7, ("Max", "Happy new year"), ("Bo", "Bell @")),
        telegram("Bo", 8, ("Max", "Happy new year"), (None, "", {"rich_message": rich})),
    ]
    account = {"personal_information": {"user_id": 1}, "chats": {"about": "", "list": chats}}
    bring(write(tmp_path / "result.json", json.dumps(account).replace("@", r"\x07 \\x07")))
    greeting = ("Max", "owner", "Happy new year")
    assert sorted(stored().values()) == [
        [greeting, ("Bo", "other", "Bell \a \\x07")],
        [greeting, ("Deleted Account", "other", "Long post")],
    ]


def test_a_chat_of_two_needs_no_name_and_is_one_thread_in_html_and_json(bring, stored, tmp_path):
    report = bring(write(tmp_path / "messages.html", exports.telegram_page()))
    assert "one of Аня, Max, import it again with --me" in str(report)
    assert bring(write(tmp_path / "result.json", exports.telegram_sample())).imported == 0
    assert stored() == {"Telegram: Аня": WITH_A_FRIEND}


def test_a_resumed_session_goes_on_in_its_thread(bring, stored, tmp_path):
    write(tmp_path / "project" / "s1.jsonl", exports.claude_code_sample())
    write(tmp_path / "project" / "s2.jsonl", exports.claude_code_sample("s2", ["Welcome"]))
    write(tmp_path / "project" / "s1" / "tool-results" / "1.txt", "Output")
    bring(tmp_path / "project")
    assert stored() == {"Claude Code: trip": [*WITH_A_MODEL, ("assistant", "agent", "Welcome")]}


@pytest.mark.parametrize("wrap", [list, lambda messages: {"model": "m", "messages": messages}])
def test_each_list_of_a_file_is_a_thread(bring, stored, tmp_path, wrap):
    lists = [wrap([{"role": "user", "content": text} for text in ("Hi", end)]) for end in "ab"]
    bring(write(tmp_path / "set.jsonl", "\n".join(map(json.dumps, lists))))
    assert {name: said[1][2] for name, said in stored().items()} == {"set": "a", "set 2": "b"}


def test_notes_keep_their_own_dates_in_a_folder_or_a_zip(memory, tmp_path):
    notes = {
        "2021-05-04.md": "Bought a kayak",
        "Boiler.md": "---\ncreated: 2020-01-02\n---\nThe boiler was serviced",
        "Untitled.md": "\n",
        "settings.json": "{ // not JSON",
    }
    reports = memory.import_files([zipped(tmp_path / "vault.zip", notes)])
    assert reports[0].skipped == {"empty files": 1, "files that could not be read": 1}
    assert memory.recall("kayak", limit=1)[0].time == datetime(2021, 5, 4, tzinfo=UTC)
    assert memory.recall("boiler", limit=1)[0].time == datetime(2020, 1, 2, tzinfo=UTC)


def test_the_command_ends_with_what_was_imported_and_skipped(cli, tmp_path):
    result = cli("import", write(tmp_path / "r.json", exports.telegram_sample()), "--no-wait")
    assert result.out.endswith(
        "r.json: 4 messages imported (thread Telegram: Аня). "
        "Skipped: service messages (1), pictures and files without text (1).\n"
    )
