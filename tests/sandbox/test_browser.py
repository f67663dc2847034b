"""The owner's view, in Chromium."""

import base64
from contextlib import contextmanager

import pytest
from helpers import eventually
from playwright.sync_api import expect
from scripted import Say
from serving import browsing, chromium, open_view, serving

from everthread.agent import Listening
from everthread.features.self_modify.changes import Change, PluginVersion

pytestmark = pytest.mark.slow

DOT = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
DIARY = """
import html, json, pathlib
book = pathlib.Path("_entries.json")
entries = json.loads(book.read_text()) if book.exists() else []
if request.method == "POST":
    pathlib.Path(f"{len(entries)}.png").write_bytes(request.files["photo"].data)
    book.write_text(json.dumps([*entries, request.form["caption"]]))
    header("Location", "./")
print('''<h1>Photo diary</h1><form method=post enctype=multipart/form-data>
<input type=file name=photo> <input name=caption aria-label=Caption> <button>Add</button></form>''')
for number, caption in enumerate(entries):
    print(f"<figure><img src={number}.png><figcaption>{html.escape(caption)}</figcaption></figure>")
"""
QUIZ = '''
from bridge import next_message, send_message

def quiz(questions: list[str]) -> dict:
    """Ask the owner each question."""
    answers = {}
    for question in questions:
        send_message(question)
        answers[question] = next_message()
    return answers
'''
REACH = """async (url) => {
    const tries = [
        () => parent.document.title,
        () => fetch(url, {credentials: 'include'}).then(answer => answer.text()),
        () => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'}),
    ];
    const reached = [];
    for (const attempt of tries) try { await attempt(); reached.push(`${attempt}`) } catch {}
    return [document.cookie, reached];
}"""


@contextmanager
def visiting(agent):
    with serving(agent) as served, chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(90_000)
        page.goto(served.link)
        yield served, page


def send(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def test_the_model_writes_a_diary_and_a_quiz_and_both_work_after_a_restart(
    backend, open_coder, model
):
    files = {"web/diary/index.py": DIARY, "tools/quiz.py": QUIZ}
    calls = [("file_write", {"path": path, "text": text}) for path, text in files.items()]
    model.will(Say(calls=calls), "Here is [your diary](/apps/diary/).")
    with open_coder(backend) as agent, visiting(agent) as (_, page):
        expect(page.get_by_role("link", name="Import a history")).to_be_visible()
        send(page, "Make me a photo diary and a quiz")
        expect(page.locator(".et-messages")).to_contain_text("your diary")
        with page.expect_popup() as opened:
            page.locator(".et-messages").get_by_role("link", name="your diary").click()
        add_photo(opened.value, "Before <the> restart")

    agent, waits = open_coder(backend), []
    agent.watch(lambda update: isinstance(update.event, Listening) and waits.append(1))
    questions = {"Where were you?": "Lisbon", "With whom?": "Anna"}
    model.will(
        Say(calls=[("quiz", {"questions": [*questions]})]),
        lambda request: f"You said {request['messages'][-1]['content']}",
    )
    with visiting(agent) as (served, page):
        expect(page.locator(".et-messages")).to_contain_text("your diary")
        send(page, "Quiz me")
        for number, (question, answer) in enumerate(questions.items()):
            expect(page.get_by_text(question, exact=True)).to_be_visible()
            eventually(lambda: len(waits) > number)  # noqa: B023
            send(page, answer)
        expect(page.get_by_text("You said")).to_be_visible()
        assert '{"Where were you?": "Lisbon", "With whom?": "Anna"}' in model.prompt

        diary = open_view(page, "files/apps").frame_locator("iframe")
        add_photo(diary, "After")
        expect(diary.locator("figcaption")).to_have_text(["Before <the> restart", "After"])
        expect(diary.locator("img").first).to_have_js_property("naturalWidth", 1)
        assert diary.locator("body").evaluate(f"(_, url) => ({REACH})(url)", served.url) == ["", []]


def add_photo(diary, caption):
    photo = {"name": "dot.png", "mimeType": "image/png", "buffer": DOT}
    diary.locator("[type=file]").set_input_files(photo)
    diary.get_by_label("Caption").fill(caption)
    diary.get_by_role("button", name="Add").click()
    expect(diary.get_by_text(caption)).to_be_visible()


def test_with_the_network_on_an_app_still_gets_nothing_from_the_dashboard(open_coder):
    agent = open_coder(sandbox__network=True)
    agent.sandbox.files.write("web/index.html", "<h1>App</h1>")
    with visiting(agent) as (served, page):
        page.goto(f"{served.url}/apps/")
        expect(page.get_by_role("heading")).to_have_text("App")
        with page.expect_response(f"{served.url}/config") as answered:
            page.evaluate(
                "url => fetch(url, {mode: 'no-cors', credentials: 'include'}).catch(() => 0)",
                f"{served.url}/config",
            )
        assert answered.value.status == 403
        assert page.evaluate("document.cookie") == ""


def test_the_owner_edits_commits_and_decides_under_files_and_apps(coder, home):
    files, changes = coder.sandbox.files, coder.changes
    files.write("src/<b>.py", " one = 1\r\n")
    after = PluginVersion(files={"mine.py": "x = '<i>'\n"}, settings={})
    changes.add(Change(branch="b", before=changes.current(after), after=after, passed=True))
    with serving(coder) as served, browsing(served) as page:
        page.on("dialog", lambda dialog: dialog.accept())
        tab = open_view(page, "files/workspace")

        def press(name, role="button"):
            tab.get_by_role(role, name=name, exact=True).click()

        def type_and_save(text):
            tab.get_by_label("Text").press("Control+End")
            page.keyboard.insert_text(text)
            press("Save")

        press("<b>.py", "link")
        expect(tab.get_by_label("Text")).to_have_value(" one = 1\n")
        type_and_save("two = 2\n")
        expect(page.get_by_text("Saved.")).to_be_visible()
        assert files.read("src/<b>.py") == " one = 1\r\ntwo = 2\r\n"
        expect(tab.get_by_label("Text")).to_have_value(" one = 1\ntwo = 2\n")
        tab.get_by_label("Text").fill("mine = 3")
        files.write("src/<b>.py", "theirs = 3\n")
        press("Save")
        expect(page.get_by_text("changed since you opened it")).to_be_visible()
        open_view(page, "files/workspace", path="../config.toml")
        expect(page.get_by_text("leads out of /workspace")).to_be_visible()

        open_view(page, "files/history")
        expect(tab.get_by_text("+theirs = 3")).to_be_visible()
        tab.get_by_label("Commit message").fill("Count to three")
        press("Commit all")
        expect(tab.get_by_text("Everything is committed.")).to_be_visible()
        press("Diff")
        expect(tab.get_by_text("+theirs = 3")).to_be_visible()

        open_view(page, "files/changes")
        expect(tab.get_by_text("+x = '<i>'")).to_be_visible()
        press("Install")
        eventually(lambda: page.wait_for_timeout(20) or (home / "plugins/mine.py").exists())
        press("Revert")
        expect(tab.get_by_text("reverted ·")).to_be_visible()
        assert not (home / "plugins/mine.py").exists()

        open_view(page, "files/workspace")
        press("<b>.py", "link")
        press("Discard")
        expect(tab.get_by_label("Text")).to_have_value("theirs = 3\n")
        press("Delete")
        expect(tab.get_by_text("No files yet.")).to_be_visible()
