import threading

import pytest
from furnished import QUESTION, furnish
from helpers import eventually, files_holding, write_history
from playwright.sync_api import expect
from scripted import Say
from serving import browsing, open_view, serving

pytestmark = pytest.mark.slow

HOSTILE = (
    '<img src="http://evil.example/a" onerror="document.title=1">'
    " ![x](http://evil.example/b) ${document.title=2} {{value}} @children"
)


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__effort="fast")


def send(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def press(place, name):
    place.get_by_role("button", name=name, exact=True).last.click()


def section(tab, title):
    tab.get_by_role("link", name=title, exact=True).click()
    return tab


def texts(agent, thread="main"):
    return [each.text for each in agent.threads.history(thread)]


@pytest.mark.parametrize("topology", ["standard", "on-demand"])
def test_every_place_works(topology, model, open_agent, tmp_path):
    agent = open_agent(recall__effort="fast", topology=topology)
    with serving(agent) as served:
        furnish(agent, model, tmp_path)
        agent.memory.remember(HOSTILE)
        with browsing(served) as page:
            expect(page.locator(".et-message .gi").last).to_contain_text("Marek")
            page.get_by_text("memories used").click()
            expect(page.locator("#et-chat .et-memory").first).to_contain_text("Anna")
            page.locator("summary", has_text="memory_recall").click()
            expect(page.locator(".et-aside [data-loaded]")).to_contain_text("Globex")

            walk_the_graph(open_view(page, "settings/inspector"), model, topology)

            logs = open_view(page, "settings/logs")
            expect(logs.get_by_label("The agent log")).to_contain_text("called memory_recall")
            expect(logs).not_to_contain_text("Anna")
            expect(open_view(page, "settings/usage")).to_contain_text("3,800")
            walk_the_memory(page, open_view(page, "memory/facts"), agent)

            settings = open_view(page, "settings/appearance")
            press(settings, "Forest")
            page.wait_for_function(
                "getComputedStyle(document.body).getPropertyValue('--et-hue') == '#15803d'"
            )
            press(settings, "Dark")
            expect(page.locator("body")).to_contain_class("dark")
            expect(open_view(page, "settings/model")).to_contain_text("Now in use: scripted")
            expect(open_view(page, "settings/access")).to_contain_text("Sign out")
            expect(open_view(page, "settings/all")).to_contain_text("recall.effort")

            expect(page.locator(".et-toast[data-kind=error]")).to_have_count(0)
            assert page.title().endswith("Everthread")


def walk_the_graph(tab, model, topology):
    hold = threading.Event()
    model.will(Say("Vegetarian.", hold=hold))
    tab.get_by_label("A message to watch").fill("What does Anna eat?")
    press(tab, "Run")
    expect(tab.locator('[data-node="act/model"]')).to_have_attribute("data-state", "running")
    expect(tab.locator('[data-node="post_process"]')).to_have_attribute("data-state", "idle")
    hold.set()
    expect(tab.locator('[data-node="post_process"]')).to_have_attribute("data-state", "done")
    expect(tab.locator('[data-node="recall/rerank"]')).to_have_count(
        (topology == "standard" and 1) or 0
    )
    tab.locator("summary", has_text="act / model").click()
    expect(tab.locator(".et-step[open]")).to_contain_text('"head"')

    expect(section(tab, "Prompt")).to_contain_text("starts as the last request did")
    section(tab, "Recall").get_by_label("Question").fill("Who is vegetarian?")
    tab.page.keyboard.press("Enter")
    expect(tab.locator(".et-scored").first).to_contain_text("Anna is vegetarian")

    section(tab, "Checkpoints").locator("summary", has_text=QUESTION).click()
    expect(tab.locator(".et-tree")).to_contain_text("Dinner, plan B")
    tab.get_by_role("button", name="Fork and rerun").first.click()
    expect(tab.locator(".et-tree .chosen")).to_contain_text("main fork")


def walk_the_memory(page, tab, agent):
    def card(text):
        return tab.locator(".et-memory", has_text=text).locator("visible=true").first

    expect(card("evil.example")).to_contain_text(HOSTILE)
    press(card("Globex"), "Why")
    expect(page.get_by_role("dialog")).to_contain_text("ended")
    page.keyboard.press("Escape")
    tab.get_by_label("As of").fill("2024-04-01")
    page.keyboard.press("Enter")
    expect(card("Acme")).to_contain_text("1 Mar 2024 to 10 Jun 2024")
    expect(card("Globex")).to_have_count(0)

    open_view(page, "memory/search").get_by_text("Forget something everywhere").click()
    tab.get_by_label("Text to forget").fill("evil.example")
    press(tab, "Preview")
    press(page, "Erase")
    eventually(lambda: HOSTILE not in [fact.text for fact in agent.memory.known()])

    open_view(page, "memory/people").get_by_role("link", name="Anna").click()
    tab.get_by_role("link", name="Marek").click()
    expect(tab.get_by_role("heading", name="Marek")).to_be_visible()
    expect(open_view(page, "memory/timeline/log")).to_contain_text("no log yet")
    open_view(page, "memory/me/personalities").get_by_label("The text of").fill("Answer in haiku.")
    press(tab, "Save")
    expect(tab.locator(".gi").first).to_contain_text("haiku")
    assert agent.memory.personalities.get("common").body == "Answer in haiku."


def test_a_conversation_with_reload_stop_retry_edit_fork_and_forget(agent, model, home):
    with serving(agent) as served, browsing(served) as page:
        page.get_by_role("link", name="Import a history").click()
        expect(page.get_by_text("Choose files")).to_be_visible()
        open_view(page, "talk")
        messages = page.locator(".et-messages .et-body")
        model.will(Say("It began like this", hold=threading.Event()))
        send(page, "Tell me about zanzibar")
        expect(page.locator(".et-live")).to_contain_text("It began like this")
        page.get_by_label("Message", exact=True).fill("half a thought")
        page.reload()
        expect(page.locator(".et-live")).to_contain_text("It began like this")
        expect(page.get_by_label("Message", exact=True)).to_have_value("half a thought")
        press(page, "Stop")
        expect(messages).to_have_text(["Tell me about zanzibar", "It began like this…"])

        model.will(HOSTILE)
        press(page, "Retry")
        expect(messages.last).to_contain_text("onerror")
        press(page, "Edit")
        page.get_by_label("Your message").fill("Tell me about Lisbon")
        press(page, "Send in a fork")
        expect(messages).to_have_text(["Tell me about Lisbon", "Noted."])
        assert texts(agent) == ["Tell me about zanzibar", HOSTILE]

        page.go_back()
        expect(messages.first).to_have_text("Tell me about zanzibar")
        page.get_by_role("button", name="Forget").first.click()
        press(page, "Erase")
        expect(page.locator("body")).not_to_contain_text("zanzibar")
        assert files_holding(home, "zanzibar") == [] and page.title() == "Everthread"


def test_approvals_files_and_paging_on_a_phone(agent, model, tmp_path):
    from PIL import Image

    sent = []

    def post_letter(to: str) -> str:
        """Post a letter."""
        sent.append(to)
        return "Posted."

    agent.add_tool(post_letter, "destructive")
    agent.memory.import_file(write_history(tmp_path / "main.jsonl", *map("n{}".format, range(70))))
    (tmp_path / "list.txt").write_text("Buy quinces.", encoding="utf-8")
    Image.new("RGB", (40, 30), "red").save(tmp_path / "red.png")
    phone = {"viewport": {"width": 390, "height": 800}, "permissions": ["microphone"]}
    with (
        serving(agent) as served,
        browsing(served, flags=["--use-fake-device-for-media-stream"], **phone) as page,
    ):
        expect(page.get_by_text("n69", exact=True)).to_be_in_viewport()
        for count in (60, 70):
            page.locator(".et-scroll").evaluate("element => element.scrollTop = 0")
            expect(page.locator(".et-message")).to_have_count(count)

        model.will(Say(calls=[("post_letter", {"to": "Anna"})]), "It is posted.")
        send(page, "Write to Anna")
        expect(page.get_by_role("form", name="Approval")).to_contain_text("Anna")
        assert sent == []
        press(page, "Allow once")
        expect(page.get_by_text("It is posted.").last).to_be_in_viewport()
        assert sent == ["Anna"]

        page.locator(".et-composer [type=file]").set_input_files(
            [tmp_path / "list.txt", tmp_path / "red.png"]
        )
        send(page, "Look")
        expect(page.locator(".et-files img")).to_have_js_property("naturalWidth", 40)
        eventually(lambda: "quinces" in model.prompt)

        microphone = page.get_by_role("button", name="Record a voice message")
        microphone.click()
        expect(microphone).to_have_attribute("aria-pressed", "true")
        microphone.click()
        expect(page.get_by_label("Remove voice.webm")).to_be_visible()

        press(page, "Show or hide threads")
        press(page, "New thread")
        press(page, "Create")
        expect(page.get_by_role("heading", name="New thread", level=1)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_nothing_can_be_typed_and_lost_before_the_chat_has_loaded(agent):
    with serving(agent) as served, browsing(served) as page:
        held = []
        page.route("**/composer.js*", lambda route: held.append(route))
        page.reload(wait_until="commit")
        expect(page.get_by_role("navigation", name="Places")).to_be_visible()
        eventually(lambda: page.wait_for_timeout(20) or held)
        assert page.get_by_label("Message", exact=True).is_disabled()
        held[0].continue_()
        send(page, "Typed as soon as it could be")
        expect(page.locator(".et-message").last).to_contain_text("Noted.")
        assert texts(agent) == ["Typed as soon as it could be", "Noted."]
