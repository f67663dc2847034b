import pytest
from helpers import mine
from scripted import Refuse, finds, text_of
from serving import browsing, open_view, serving

pytestmark = pytest.mark.slow

TRAP = "<img src=x onerror=alert(1)>"
JAZZ = ("I like jazz", "The owner likes jazz.")


def test_the_dashboard_says_what_is_behind_and_set_aside_and_lets_it_go_on(
    model, open_agent, tmp_path
):
    from playwright.sync_api import expect

    agent = open_agent(recall__effort="fast", model__retries=0, budget__images_per_day=3)
    model.default["extract"] = lambda r: Refuse(400) if "jazz" in text_of(r) else '{"facts": []}'
    agent.ask(f"{JAZZ[0]} {TRAP}")
    mine(agent)
    model.default["extract"] = Refuse(402, "Out of credit")
    agent.ask("I keep bees")
    mine(agent)
    with serving(agent) as served, browsing(served, "memory/search") as page:
        tab = page.locator("#et-view")
        for words in ("Memory is behind", "402", "1 text set aside", TRAP, "refused it"):
            expect(tab).to_contain_text(words)
        page.screenshot(path=tmp_path / "memory.png")
        model.default["extract"] = finds(JAZZ)
        tab.get_by_role("button", name="Try again").click()
        expect(tab).not_to_contain_text("set aside")
        tab.get_by_role("button", name="Try now").click()
        expect(page.get_by_text("Memory is catching up.")).to_be_visible()
        agent.work()
        assert [fact.text for fact in agent.memory.known()] == [JAZZ[1]]

        usage = open_view(page, "settings/usage")
        expect(usage).to_contain_text("Learning from recent talk")
        page.screenshot(path=tmp_path / "usage.png")
        usage.get_by_role("button", name="Allow more today").click()
        expect(usage).to_contain_text("0 of 6 images")
        expect(open_view(page, "memory/search")).not_to_contain_text("Memory is behind")
        open_view(page, "settings/usage")
        model.default["extract"] = Refuse(503)
        agent.ask("I keep hens")
        mine(agent)
        expect(open_view(page, "memory/search")).to_contain_text("503")


def test_the_chat_tells_of_the_budget_and_can_allow_more(model, open_agent, tmp_path):
    from playwright.sync_api import expect

    agent = open_agent(recall__effort="fast", budget__tokens_per_day=4_000)
    agent.schedules.run_due(agent.schedules.add("Check", at="in 1h", job=True).next_run)
    with serving(agent) as served, browsing(served) as page:
        chat = page.locator("#et-chat")
        expect(chat).to_contain_text("is used up for today")
        chat.get_by_text("1 to review").click()
        page.screenshot(path=tmp_path / "chat.png")
        chat.get_by_role("button", name="Accept").click()
        expect(chat).not_to_contain_text("to review")
    assert agent.background.budget().allowed.tokens == 8_000
