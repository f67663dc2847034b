import zipfile

import exports
import pytest
from exports import write
from helpers import files_holding
from serving import browsing, serving


@pytest.mark.slow
def test_a_dropped_chat_is_asked_about_then_imported_and_exported(agent, model, tmp_path):
    from playwright.sync_api import expect

    chat = write(tmp_path / "WhatsApp Chat with Bo.txt", "01/02/24, 10:00 - Max: I keep bees")
    other = exports.zipped(
        tmp_path / "chatgpt.zip", {"conversations.json": exports.chatgpt_sample()}
    )
    with serving(agent) as served, browsing(served, tab="Import") as page:
        tab, results = page.locator("#tab-import"), page.locator("#import-results")
        page.locator("#import-files input[type=file]").set_input_files([chat, other])
        expect(page.locator("#import-files .file-preview")).to_be_visible()
        tab.get_by_role("button", name="Import", exact=True).click()
        expect(results).to_contain_text("Bo.txt: a date like 01/02/24 could start with")
        tab.get_by_label("Day first").check()
        tab.get_by_label("Your name in these chats").fill("Max")
        tab.get_by_label("Let the model learn from it").uncheck()
        tab.get_by_role("button", name="Import", exact=True).click()
        expect(results).to_contain_text("skipped: reasoning steps")
        (message,) = agent.threads.history("WhatsApp: Bo")
        assert (message.time.month, message.role) == (2, "user")
        assert files_holding(agent.home.root / "uploads", "bees") == []
        agent.work()
        assert list(model.requests) == [] and agent.background.status().withheld
        tab.get_by_role("button", name="Export", exact=True).click()
        with page.expect_download() as download:
            tab.locator("a[download='everthread-export.zip']").click()
        with zipfile.ZipFile(download.value.path()) as archive:
            assert b"I keep bees" in archive.read("record/items.jsonl")
