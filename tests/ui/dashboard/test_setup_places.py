"""Files, imports, the first steps and Settings, through the routes that their pages use."""

import io
import re
import zipfile

import exports
import pytest
from accessibility import barriers
from helpers import eventually, files_holding
from scripted import Refuse
from serving import browsing, open_view, serving

from everthread.config.editing import update_settings
from everthread.config.loading import load_settings
from everthread.ui.dashboard.advice import in_page_words

CHAT = "01/02/24, 10:00 - Max: I keep bees\n01/02/24, 10:01 - Bo: How many?"
PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40"><circle r="30"/></svg>'


@pytest.fixture
def client(agent):
    with serving(agent) as served:
        yield served.client


def refusal(answer):
    assert answer.status_code == 400, answer.text
    return answer.json()["error"]["message"]


def imported(client, **fields):
    assert client.post("/ui/import/start", data=fields).is_success
    eventually(lambda: "<progress" not in client.get("/ui/view/memory/import").text)
    return client.get("/ui/view/memory/import").text


def test_files_keep_their_bytes_and_are_never_overwritten_unseen(agent, client):
    def save(text, path="a.txt", **fields):
        return client.post("/ui/workspace/save", data={"path": path, "text": text, **fields})

    file = agent.home.workspace / "a.txt"
    upload = {"files": ("a.txt", b"one\r\ntwo\nthree\r\n")}
    assert client.post("/ui/workspace/upload", files=upload).is_success
    assert "already" in refusal(client.post("/ui/workspace/upload", files=upload))
    assert "already" in refusal(save("other"))
    page = client.get("/ui/view/files/workspace?path=a.txt").text
    opened = {"id": "a.txt", "version": re.search(r'"version" value="(\w+)', page)[1]}
    assert save("one\r\ntwo\r\nnew\r\nthree\r\n", **opened).is_success
    assert file.read_bytes() == b"one\r\ntwo\nnew\r\nthree\r\n"
    assert "has changed" in refusal(save("stale", **opened))
    assert save("  b\r\n", "b.txt", **opened).is_success
    download = client.get("/ui/workspace/file?path=b.txt")
    assert download.content == b"  b\n" and "attachment" in download.headers["content-disposition"]
    assert "leads out" in refusal(client.get("/ui/workspace/file?path=../config.toml"))


@pytest.mark.slow
def test_a_restore_into_a_used_home_is_finished_in_the_page(agent, client):
    agent.memory.remember("I keep bees.")
    archive = client.get("/ui/export").content
    assert b"I keep bees" in zipfile.ZipFile(io.BytesIO(archive)).read("record/items.jsonl")
    agent.fork("work")
    client.params = {"agent": "work"}
    client.post("/ui/import/upload", files={"files": ("a.md", "Work notes.")})
    assert "a.md: 1 passage imported" in imported(client)
    assert "a.md: 1 passage imported" in imported(client), "a second press changes nothing"
    client.post("/ui/import/upload", files={"files": ("export.zip", archive)})
    page = imported(client)
    assert "with “Restore into a new agent”" in page and "--home" not in page
    assert "Open old" in imported(client, into="old")
    assert "I keep bees." in client.get("/ui/view/settings/start", params={"agent": "old"}).text


def test_settings_that_would_do_harm_are_refused_or_asked_about(agent, client):
    def change(key, value, **more):
        return client.post("/ui/settings/value", data={"key": key, "value": value, **more})

    assert "nonsense" in refusal(change("topology", "nonsense"))
    assert "easy to guess" in refusal(change("web.token", "a"))
    old = {"fast_model.base_url": "http://127.0.0.1:1/v1", "fast_model.api_key": "sk-old"}
    update_settings(agent.home, old)
    moved = ("fast_model.base_url", "http://127.0.0.1:2/v1")
    assert "fast_model.api_key will be removed" in change(*moved).json()["ask"]
    assert load_settings(agent.home).fast_model.api_key
    assert change(*moved, confirmed="yes").json()["say"].startswith("Saved")
    assert not load_settings(agent.home).fast_model.api_key
    assert "scripted answers" in client.get("/ui/settings/model/test").text
    said = refusal(client.post("/ui/accounts/test", data={"name": "calendar"}))
    assert said == "calendar is not set up. Go to Settings, under Accounts."


def test_the_log_has_the_model_status_and_reason_of_each_failure(agent, model):
    model.will(Refuse(500, "overloaded"), Refuse(401, "bad key"))
    with serving(agent) as served:
        with pytest.raises(Exception, match="API key"):
            agent.ask("Hello")
        lines = served.app.state.agents.logs.streams["agent"]
        eventually(lambda: any("got no reply" in each.text for each in list(lines)))
        log = "\n".join(each.text for each in list(lines))
    assert re.search(r"scripted.*\(500: overloaded\)\.\nTrying scripted.* again", log)
    assert re.search(r"got no reply: scripted.*\(401: bad key\)", log)


@pytest.mark.parametrize(
    ("terminal", "page"),
    [
        ("Sign in with `everthread browser sign-in X`.", "in Settings, under Browser."),
        ("Import it again with --me.", "Import it again with “Your name in these chats”."),
        ("Set model.context_tokens.", "That is in Settings, under All settings."),
    ],
)
def test_advice_names_the_pages_own_controls(terminal, page):
    assert in_page_words(terminal).endswith(page)


@pytest.mark.slow
def test_the_first_steps_and_the_editor_in_a_browser(open_agent, tmp_path):
    from playwright.sync_api import expect

    agent = open_agent()
    chat = exports.write(tmp_path / "WhatsApp Chat with Bo.txt", CHAT)
    phone = {"viewport": {"width": 390, "height": 800}, "timezone_id": "America/New_York"}
    with serving(agent) as served, browsing(served, **phone) as page:
        view = open_view(page, "settings/start")
        expect(view.get_by_role("button", name="Use America/New_York")).to_be_visible()
        view.locator("[type=file]").set_input_files(chat)
        view.get_by_role("button", name="Import", exact=True).dblclick()
        expect(view).to_contain_text("Say which with “Dates like 01/02/24”")
        assert barriers(page) == []
        view.get_by_label("Dates like").select_option("Day first")
        view.get_by_label("Your name in these chats").fill("Max")
        view.get_by_role("button", name="Import", exact=True).click()
        expect(view).to_contain_text("It can recall 2 messages in 1 conversation.")
        expect(view).to_contain_text("the agent needs a model")
        message = agent.threads.history("WhatsApp: Bo")[0]
        assert (message.time.month, message.role) == (2, "user")
        assert files_holding(agent.home.uploads, "bees") == []

        open_view(page, "files/workspace").get_by_role("link", name="New file").click()
        view.get_by_label("Text").fill(typed := "\n\tone  \ntwo")
        page.reload()
        expect(view.get_by_label("Text")).to_have_value(typed)
        view.get_by_label("Name").fill("notes/a.txt")
        view.get_by_role("button", name="Save").click()
        expect(view.get_by_role("link", name="Download")).to_be_visible()
        expect(view.get_by_label("Text")).to_have_value(typed)
        assert barriers(page) == []
        for text in ("three", "four"):
            view.get_by_label("Text").fill(text)
            with page.expect_response("**/view/files/workspace*"):
                view.get_by_role("button", name="Save").click()
            eventually(lambda t=text: (agent.home.workspace / "notes/a.txt").read_text() == t)
            expect(view.get_by_label("Text")).to_have_value(text)
        view.locator("[type=file]").set_input_files(exports.write(tmp_path / "dot.svg", PICTURE))
        expect(view.get_by_role("img", name="dot.svg")).to_have_js_property("naturalWidth", 40)


@pytest.mark.slow
def test_connecting_a_model_takes_the_browsers_zone(open_agent, new_model, monkeypatch):
    from playwright.sync_api import expect

    monkeypatch.delenv("EVERTHREAD_TIMEZONE")
    agent, url = open_agent(), new_model().url
    with serving(agent) as served, browsing(served, timezone_id="Pacific/Chatham") as page:
        expect(open_view(page, "settings/backups")).to_contain_text("backup.enabled is false")
        for name in ("settings/accounts", "settings/skills", "settings/mcp", "settings/start"):
            view = open_view(page, name)
            assert barriers(page) == [], name
        view.get_by_role("button", name="Choose a model").click()
        page.get_by_label("Provider").select_option("other")
        page.get_by_role("textbox", name="Server").fill(url)
        page.get_by_role("button", name="List its models").click()
        expect(page.get_by_label("time zone, Pacific/Chatham")).to_be_checked()
        page.get_by_role("button", name="Try and save").click()
        expect(page.get_by_text("Restarting…")).to_be_visible()
    saved = load_settings(agent.home)
    assert (saved.model.base_url, saved.timezone) == (url, "Pacific/Chatham")


@pytest.mark.slow
def test_a_large_import_shows_its_cost_and_then_how_much_is_left(model, open_agent):
    chat = "\n".join(
        f"13/02/24, 10:{n:02}:00 - Max: {n} {'bees and honey ' * 90}" for n in range(40)
    )
    with serving(open_agent(background=False)) as served:
        client = served.client
        client.post("/ui/import/upload", files={"files": ("WhatsApp Chat with Bo.txt", chat)})
        assert "Learn from them" in imported(client, me="Max", learn="on")
        assert list(model.requests) == []
        client.post("/ui/import/learn")
        assert "Still reading: 40 to go" in client.get("/ui/view/settings/start").text
