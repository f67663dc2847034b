import io

import pytest
from helpers import write_history
from PIL import Image
from playwright.sync_api import expect
from scripted import Refuse
from serving import browsing, feed, open_view, serving

from everthread.ui.dashboard.prose import markdown


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__effort="fast", recall__arms=["keyword"])


def test_line_breaks_and_task_lists_are_drawn_but_not_in_code():
    html = markdown("| a |\n|-|\n| b<br>c |\n\n- [x] one\n- [ ] two\n\n`<br>` <br onclick=x>")
    assert "b<br>\nc" in html and html.count("&lt;br") == 2
    assert 'aria-label="done"></span>one' in html and 'aria-label="to do"></span>two' in html


def test_a_refused_image_is_told_under_the_reply_and_a_retry_is_not(agent, model):
    Image.new("RGB", (40, 30), "red").save(picture := io.BytesIO(), "png")
    model.will(Refuse(503), Refuse(400, "I take no images"), "I see nothing.")
    with serving(agent) as served, feed(served.client, "chat") as until:
        files = {"files": ("red.png", picture.getvalue())}
        served.client.post("/ui/chat/send", data={"text": "Look"}, files=files)
        state = until(lambda state: "refused the image" in str(state["messages"]["html"]))
    assert "Trying again" not in str(state["messages"]["html"])


def test_a_page_that_missed_a_rename_still_writes_to_its_thread(agent):
    known = agent.threads.create("plans").id
    agent.threads.rename("plans", "holiday")
    with serving(agent) as served, feed(served.client, "chat", thread="holiday") as until:
        served.client.post(f"/ui/chat/send?thread=plans&known={known}", data={"text": "Hello"})
        until(lambda state: len(state["messages"]["ids"]) == 2)
    assert [each.name for each in agent.threads.all()] == ["holiday"]


@pytest.mark.slow
def test_a_message_opens_in_its_place_and_the_box_stays_with_its_thread(
    agent, open_agent, model, tmp_path
):
    agent.memory.import_file(write_history(tmp_path / "old.jsonl", *map("n{}".format, range(150))))
    sought = agent.threads.history("old", 150)[40]
    agent.memory.remember("Anna keeps bees.")
    agent.ask("What does Anna keep?")
    with serving(agent) as served, browsing(served) as page:
        page.get_by_text("memory used").click()
        page.locator(".et-memory").get_by_role("button", name="Forget").click()
        page.get_by_role("button", name="Erase").click()
        expect(page.locator(".et-toast")).to_contain_text("Erased")
        expect(page.locator("#et-chat")).not_to_contain_text("bees")
        expect(page.locator(".et-toast[data-kind=error]")).to_have_count(0)

        open_view(page, "talk", message=sought.id)
        for _ in range(2):
            expect(page.locator(".sought .et-body")).to_have_text("n40")
            expect(page.get_by_text("n41", exact=True)).to_be_in_viewport()
            page.reload()
        page.get_by_label("Go to the latest message").click()
        expect(page.get_by_text("n149", exact=True)).to_be_in_viewport()

        box, chip = page.get_by_label("Message", exact=True), page.get_by_label("Remove a.txt")
        box.fill("half a thought")
        file = {"name": "a.txt", "mimeType": "text/plain", "buffer": b"Buy quinces."}
        page.locator(".et-composer [type=file]").set_input_files(file)
        page.locator("[data-thread=main]").click()
        expect(chip).to_have_count(0)
        expect(box).to_have_value("")
        page.go_back()
        expect(page.get_by_text("n149", exact=True)).to_be_visible()
        open_agent().threads.rename("old", "older")
        expect(page.get_by_role("heading", name="older")).to_be_visible()
        expect(chip).to_be_visible()
        expect(box).to_have_value("half a thought")

        page.reload()
        expect(chip).to_be_visible()
        box.press("Enter")
        expect(page.locator(".et-messages")).to_contain_text("Noted.")
        assert "Buy quinces." in model.prompt
        page.reload()
        expect(page.locator(".et-messages")).to_contain_text("Noted.")
        expect(chip).to_have_count(0)
