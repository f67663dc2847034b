"""What the server does with captures, and what a companion leaves out of them."""

from datetime import UTC, datetime, timedelta

import pytest
from helpers import files_holding, mine
from scripted import Say, finds
from toolkit import call, offered, results

from everthread.agent import PreviewChanged
from everthread.features.companion.desktop.discretion import is_off_limits, without_secrets
from everthread.features.companion.desktop.screen import SeenLines
from everthread.features.companion.desktop.switches import Switches
from everthread.features.companion.protocol import Capture, DesktopStatus

NOW = datetime.now(UTC)
HOTEL = "Pensão Aurora, Porto\nDouble room with breakfast, 96 euros a night. Check-in from 15:00."


def seen(agent, text, days_ago=0.0, app="Firefox", title="Pensão Aurora"):
    capture = Capture(app=app, title=title, text=text, time=NOW - timedelta(days=days_ago))
    assert agent.companions.receive(capture)
    return capture


def test_a_question_about_the_screen_finds_that_days_window_and_no_other_question_does(
    agent, model
):
    day = f"{seen(agent, HOTEL, 3).time:%A}"
    seen(agent, "Hotel Belvedere, Graz. Rooms from 120 euros.", 5, title="Belvedere")
    seen(agent, "def main(): return parse(arguments)", 3, app="Code", title="main.py")
    question = f"What was that hotel I looked at on {day}?"

    (hit,) = agent.memory.recall(question)
    assert hit.text == f'On screen in Firefox, "Pensão Aurora":\n{HOTEL}'
    assert (hit.origin, hit.time) == ("external", NOW - timedelta(days=3))
    assert agent.memory.recall("Which hotel in Porto do I like?") == []
    assert agent.memory.recall("What was that lasagne recipe I looked at?") == []

    agent.ask("Hello")
    assert "Aurora" not in model.prompt
    agent.ask(question)
    assert "96 euros" in model.prompt


def test_the_model_can_search_captures_once_there_is_a_companion(agent, model):
    agent.ask("Hello")
    assert not [name for name in offered(model) if name.startswith("desktop")]
    agent.companions.links.add("laptop")
    seen(agent, HOTEL)
    for tool, query in ("desktop_recall", "Porto room"), ("memory_recall", "room I saw in Porto"):
        model.will(call(tool, query=query), Say("Aurora."))
        assert "96 euros" in results(agent.stream("Und die Unterkunft?"))[0]


def test_only_speech_on_the_owners_channel_becomes_a_fact(agent, model):
    for source, text, is_owners in (
        ("microphone", "My sister lives in London.", True),
        ("microphone", "I have two dogs.", False),
        ("meeting", "I have three cats.", True),
        ("screen", "I have four hens.", True),
    ):
        agent.companions.receive(Capture(source=source, text=text, is_owners=is_owners))
    facts = ("My sister", "The owner has a sister."), ("I have", "The owner has animals.")
    model.will(finds(*facts), purpose="extract")
    assert mine(agent) == ["The owner has a sister."]


def test_a_group_is_shown_no_capture(agent):
    from everthread.memory.search.scope import Scope

    seen(agent, HOTEL)
    question, search = "What hotel did I look at in Porto?", agent.memory.search
    assert search.run(question, NOW, Scope(), 1000, None)
    assert not search.run(question, NOW, Scope(audience="group:1"), 1000, None)


def test_a_capture_is_stored_once_and_stays_forgotten(agent):
    capture = seen(agent, HOTEL)
    agent.companions.receive(capture)
    (only,) = agent.companions.captured()
    agent.forget(agent.preview_forgetting(only))
    agent.companions.receive(capture)
    assert agent.companions.captured() == []


def test_forget_takes_an_application_a_period_or_words(agent, cli, home):
    seen(agent, "Quillfeather invoice", 1, app="Mail", title="Inbox")
    seen(agent, "Marrowbone stew", 4, title="Recipes")
    seen(agent, "Thistledown lane", 6, title="Maps")
    seen(agent, HOTEL, 1)
    day = f"{NOW - timedelta(days=4):%F}"

    assert cli("forget", "--app", "mail", "--yes").code == 0
    assert cli("forget", "--since", day, "--until", day, "--yes").code == 0
    assert cli("forget", "--matching", "Thistledown", "--yes").code == 0

    assert [files_holding(home, x) for x in ("Quillfeather", "Marrowbone", "Thistledown")] == [
        []
    ] * 3
    assert files_holding(home, "96 euros")
    assert "Nothing was captured" in cli("forget", "--app", "mail", "--yes").err


def test_forgetting_reaches_what_a_desktop_sends_later(agent, cli, home):
    agent.companions.links.add("laptop")
    day = f"{NOW - timedelta(days=4):%F}"
    for choice in (["--app", "mail"], ["--since", day, "--until", day]):
        assert cli("forget", *choice, "--yes").code == 0
    assert "laptop has captured" in cli("forget", "--matching", "Thistledown Lane").err
    assert cli("forget", "--matching", "Thistledown Lane", "--yes").code == 0

    seen(agent, "Quillfeather invoice", 1, app="Mail")
    seen(agent, "Marrowbone stew", 4)
    seen(agent, "Turn into THISTLEDOWN\nlane\nThen park.", 6, title="Thistledown Lane")
    seen(agent, "A letter of the next day", -1, app="Mail")

    assert [row.text.split("\n")[-1] for row in agent.companions.captures.between()] == [
        "A letter of the next day",
        "Then park.",
    ]
    for word in ("Quillfeather", "Marrowbone", "Thistledown", "THISTLEDOWN"):
        assert files_holding(home, word) == []


def test_an_erasure_is_not_kept_for_a_desktop_that_has_caught_up(agent, time_machine):
    agent.companions.links.add("laptop")
    (link,) = agent.companions.links.all()
    agent.forget(agent.preview_forgetting(matching="Thistledown"))
    link.report(DesktopStatus())
    assert not agent.preview_forgetting(matching="Marrowbone")
    time_machine.move_to(datetime.now(UTC) + timedelta(minutes=5))
    link.keep_alive(DesktopStatus(is_behind=True))
    assert len(link.bars()) == 1
    link.keep_alive(DesktopStatus())
    assert link.bars() == []


def test_what_arrives_after_the_preview_of_a_period_is_not_passed_over(agent):
    seen(agent, "Marrowbone stew", 1)
    plan = agent.preview_forgetting(since=NOW - timedelta(days=2))
    seen(agent, "Quillfeather invoice", 1)
    with pytest.raises(PreviewChanged) as changed:
        agent.forget(plan)
    assert len(changed.value.preview.items) == 2


@pytest.mark.slow
def test_exports_and_backups_hold_no_token_and_nothing_that_was_forgotten(
    agent, model, cli, home, tmp_path
):
    token = agent.companions.links.add("laptop")
    with Switches(agent.home).changing() as settings:  # The desktop is the server's machine.
        settings.token = token
    seen(agent, "Quillfeather invoice", app="Mail", title="Inbox")
    seen(agent, f"{HOTEL}\n{token}")
    model.will(call("desktop_recall", query="invoice"), Say("It is from Quillfeather."))
    agent.ask("Und die Rechnung?")
    assert files_holding(agent.backups.make().path, "Quillfeather")
    assert cli("forget", "--app", "mail", "--yes").code == 0
    assert files_holding(home, "Quillfeather") == []

    agent.ask("What was that hotel I looked at?")
    assert "96 euros" in model.prompt and token not in model.prompt
    agent.transfer.export(tmp_path / "export")
    agent.transfer.backup(tmp_path / "copy")
    for folder in (tmp_path / "export", tmp_path / "copy", agent.backups.make().path):
        assert files_holding(folder, "96 euros")
        assert files_holding(folder, token) == files_holding(folder, "Quillfeather") == []


def test_a_terminal_that_lists_an_erasure_is_not_captured():
    listing = "$ everthread forget --matching stew\n#4 document Marrowbone stew"
    assert SeenLines().capture("XTerm", "bash", listing, NOW) is None


def test_text_goes_when_its_time_is_up(agent, open_agent, home):
    seen(agent, "Marrowbone stew", 20)
    seen(agent, "Too late to keep", 31)
    seen(agent, HOTEL, 2)
    assert len(agent.companions.captured()) == 2
    open_agent(events__capture_days=7).companions.expire()
    assert len(agent.companions.captured()) == 1
    assert files_holding(home, "Marrowbone") == []


def test_a_line_is_captured_once_a_day_for_each_window():
    lines = SeenLines()
    assert lines.capture("Mail", "(2) Inbox", "From Ana\nLunch?", NOW).text == "From Ana\nLunch?"
    assert lines.capture("Mail", "(3) Inbox", "From Ana,\nLunch?\nFrom Bo", NOW).text == "From Bo"
    assert lines.capture("Mail", "Inbox", "From Bo", NOW) is None
    assert lines.capture("Mail", "Inbox", "From Bo", NOW + timedelta(days=1))


@pytest.mark.parametrize(
    ("app", "title", "expected"),
    [
        ("KeePassXC", "Home.kdbx", True),
        ("firefox", "Vault | Bitwarden Web", True),
        ("firefox", "News — Mozilla Firefox Private Browsing", True),
        ("msedge.exe", "News - [InPrivate] - Microsoft Edge", True),
        ("", "Untitled", True),
        ("firefox", "Talk · Everthread — Mozilla Firefox", True),
        ("Signal", "Ana", True),
        ("firefox", "Private rooms in Porto", False),
    ],
)
def test_which_windows_are_off_limits(app, title, expected):
    assert is_off_limits(app, title, ["signal"]) is expected


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ("export KEY=sk-pr0j-Ab3dEf6hIj9kLm2nOp5qRs8t", "Ab3dEf"),
        ("ghp Ab3dEf6hIj9kLm2nOp5qRs8tUv1w", "Ab3dEf"),
        ("etc_PlmuNZgVbQORIeuEUdayICiA-oiDJM5 bANXa8AbR8fw", "bANXa"),
        ("Password: correct horse", "horse"),
        ("Card 4111 1111 1111 1111", "4111"),
        ("Your verification code is 482913", "482913"),
        ("The door code is 4471", "4471"),
    ],
)
def test_secrets_are_taken_out_and_the_rest_stays(line, secret):
    cleaned = without_secrets(f"{line}\n{HOTEL}")
    assert secret not in cleaned
    assert cleaned.endswith(HOTEL)


def test_a_companion_does_not_send_its_token_in_the_clear(cli):
    refused = cli("companion", "connect", "http://desktop.invalid:7860", stdin="etc_x\n")
    assert refused.code == 1
    assert "https://" in refused.err
    assert cli("companion", "status", "--json").json["abilities"] == []
