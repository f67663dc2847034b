import chat_exports
import pytest
from exports import MARCH, UNIX, telegram, write, zipped

from everthread.config.errors import InputError
from everthread.memory.importers import gemini

ANSWERED = [("user", "owner", "How do I\nwinter hives?"), ("assistant", "agent", "Wrap them.")]


def test_a_takeout_gives_geminis_talk_once_from_json_and_from_html(
    bring, stored, tmp_path, monkeypatch
):
    monkeypatch.setattr(gemini, "_CHUNK_CHARS", 250)
    about = {"header": "Gemini Apps", "time": "2024-03-15T14:30:00.123Z"}
    answer = {"safeHtmlItem": [{"html": "<p>Wrap <b>them</b>.</p>"}]}
    files = {
        f"{chat_exports.GEMINI}.json": [
            {**about, "title": "Gave feedback"},
            {**about, "title": "Prompted How do I\nwinter hives?", **answer},
        ],
        "Takeout/My Activity/Gemini Apps/upload.txt": "Not the owner's note",
        "Takeout/archive_browser.html": "<html>Your archive</html>",
    }
    report = bring(zipped(tmp_path / "takeout.zip", files))
    assert stored() == {"Gemini: 2024-03-15": ANSWERED}
    assert report.skipped == {"activities that are no prompts": 1, "other files of the export": 2}
    page = chat_exports.gemini_page(
        "Gave feedback<br>Mar 15, 2024, 2:40:00 PM UTC<br>",
        "Prompted&nbsp;How do I<br>winter hives?<br>Attached 1 file.<br>-&nbsp;<a href=a>a.png</a>"
        "<br>Mar 15, 2024, 2:30:00 PM UTC<br><p>Wrap <b>them</b>.</p>",
    )
    assert bring(write(tmp_path / "MyActivity.html", page)).already_stored == 2
    with pytest.raises(InputError, match="cut off"):
        bring(write(tmp_path / "MyActivity.html", page[:-40]))


@pytest.mark.parametrize(
    "stamp",
    [
        "15 Mar 2024, 20:00:00 GMT+05:30",
        "15 de mar. de 2024, 11:30:00 GMT-03:00",
        "15.03.2024, 15:30:00 CET",
        "15 мар. 2024 г., 17:30:00 MSK",
        "2024/03/15 23:30:00 JST",
        "2024. 3. 15. 오후 11:30:00 GMT+9",
    ],
)
def test_geminis_page_is_read_in_any_language(bring, memory, tmp_path, stamp):
    page = chat_exports.gemini_page(*(f"Anfrage:&nbsp;{x}<br>{stamp}<br><p>Ja</p>" for x in "ba"))
    [thread] = bring(write(tmp_path / "Aktivitäten.html", page)).threads
    said = memory.threads.history(thread, 9)
    assert ([each.text for each in said], said[0].time) == (["a", "Ja", "b", "Ja"], MARCH)


def test_codex_keeps_what_was_said_and_not_what_was_injected_or_undone(bring, stored, tmp_path):
    def event(**payload):
        return {"timestamp": chat_exports.ISO, "type": "event_msg", "payload": payload}

    transcript = chat_exports.lines(
        chat_exports.CODEX_START,
        chat_exports.codex_said("developer", "Obey"),
        chat_exports.codex_said(
            "user", "<environment_context>\n<cwd>/w</cwd>\n</environment_context>"
        ),
        chat_exports.codex_said("user", "How do I\nwinter hives?"),
        event(type="user_message", message="How do I\nwinter hives?"),
        chat_exports.codex_item("function_call", name="shell"),
        chat_exports.codex_said("assistant", "Wrap them."),
        chat_exports.codex_said("user", "Wrong"),
        chat_exports.codex_said("assistant", "Sorry"),
        event(type="thread_rolled_back", num_turns=1),
    )
    write(tmp_path / ".codex" / "sessions" / "rollout-s.jsonl", transcript)
    write(tmp_path / ".codex" / "auth.json", {"OPENAI_API_KEY": "sk-1"})
    report = bring(tmp_path / ".codex")
    assert stored() == {"Codex: app": ANSWERED}
    assert sum(report.skipped.values()) == 6 and "keys and logins: auth.json" in str(report)


def test_slack_names_its_people_and_keeps_addresses(bring, stored, tmp_path):
    about = {"type": "message", "user": "U2"}
    text = "<@U1> see <https://a.example/?x=1&amp;y=2|this> in <#C1> <!here>"
    files = chat_exports.slack(
        ["Hello"],
        {**about, "ts": f"{UNIX}.1", "subtype": "channel_join", "text": "joined"},
        {**about, "ts": f"{UNIX}.2", "text": text},
    )
    files["dms.json"] = [{"id": "D1", "members": ["U1", "U2"]}]
    files["D1/2024-03-15.json"] = [{**about, "ts": f"{UNIX}.3", "text": "Psst"}]
    bring(zipped(tmp_path / "slack.zip", files), me="max")
    assert stored() == {
        "Slack: #bees": [
            ("Max Roth", "owner", "Hello"),
            (
                "Anna Berg",
                "other",
                "@Max Roth see this (https://a.example/?x=1&y=2) in #bees @here",
            ),
        ],
        "Slack: Max Roth, Anna Berg": [("Anna Berg", "other", "Psst")],
    }


def test_discords_package_and_an_export_of_the_channel_are_one_thread(bring, stored, tmp_path):
    bring(zipped(tmp_path / "package.zip", chat_exports.discord_package(["One"])))
    passed_on = {"content": "", "forwardedMessage": {"content": "I am a surgeon"}}
    files = chat_exports.discord_exporter([], {"type": "Call"}, {"content": "One"}, passed_on)
    report = bring(zipped(tmp_path / "channel.zip", files), me="max_r")
    said = [("user", "owner", "One"), ("Forwarded", "other", "I am a surgeon")]
    assert stored() == {"Discord: Direct Message with bo": said}
    assert (report.already_stored, report.skipped) == (1, {"service messages": 1})


def test_messengers_parts_come_in_order_and_a_chat_of_two_knows_its_owner(bring, stored, tmp_path):
    files = {
        "messages/inbox/zoe_1/message_1.json": chat_exports.messenger_part(["Żubr 🦬"], start=5),
        "messages/inbox/zoe_1/message_2.json": chat_exports.messenger_part(["One", "Two"]),
        "messages/inbox/zoe_1/files/cv.txt": "I am a surgeon",
    }
    assert bring(zipped(tmp_path / "facebook.zip", files)).skipped == {
        "other files of the export": 1
    }
    assert stored() == {"Messenger: Zoë": [("Max", "owner", x) for x in ("One", "Two", "Żubr 🦬")]}


def test_keeps_notes_are_documents_with_their_own_dates(memory, tmp_path):
    about = {"isTrashed": False, "createdTimestampUsec": UNIX * 10**6}
    ticks = [{"text": "Frames", "isChecked": True}, {"text": "Smoker", "isChecked": False}]
    files = {
        "Takeout/Keep/Hives.json": {**about, "title": "Hives", "listContent": ticks},
        "Takeout/Keep/Hives.html": "<html>Hives Frames Smoker</html>",
        "Takeout/Keep/Old.json": {**about, "isTrashed": True, "textContent": "Old smoker"},
    }
    [report] = memory.import_files([zipped(tmp_path / "takeout.zip", files)], wait=False)
    [hit] = memory.recall("smoker", limit=5)
    assert "Hives\n[x] Frames\n[ ] Smoker" in hit.text and hit.time == MARCH
    assert report.skipped == {"notes in the bin": 1}


def test_telegram_keeps_addresses_and_polls(bring, stored, tmp_path):
    link = {"type": "text_link", "text": "here", "href": "https://tickets.example/7"}
    poll = {"poll": {"question": "Where?", "answers": [{"text": "Thai", "voters": 2}]}}
    bring(write(tmp_path / "r.json", telegram("Bo", 7, ("Bo", ["Pay ", link]), ("Bo", "", poll))))
    texts = [text for _, _, text in stored()["Telegram: Bo"]]
    assert texts == ["Pay here (https://tickets.example/7)", "Poll: Where?\n- Thai (2)"]
