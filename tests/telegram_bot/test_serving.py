import pytest
from helpers import COMMAND, eventually, free_port, run_process, running
from serving import browsing, serving


@pytest.mark.slow
def test_serve_brings_a_missed_reminder_and_shares_a_fact_with_the_other_doors(
    telegram, model, open_agent, tmp_path
):
    telegram.pace = 1
    assert run_process("jobs", "add", "Water the fern", "--at", "in 0s").returncode == 0
    with running([*COMMAND, "serve", "--port", free_port()], tmp_path):
        eventually(lambda: telegram.sent, 300)
        telegram.write("My sister Vera breeds alpacas in Tartu")
        eventually(lambda: len(telegram.sent) == 2, 300)
        assert "alpacas" in run_process("recall", "What does Vera do?").stdout
    assert "Water the fern" in telegram.sent[0].text and telegram.violations == []
    with serving(open_agent()) as served, browsing(served, "memory/search") as page:
        search = page.get_by_label("Search memory")
        search.fill("What does Vera do?")
        search.press("Enter")
        page.locator("#et-view").get_by_text("breeds alpacas").first.wait_for()
