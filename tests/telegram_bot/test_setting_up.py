import pytest
from bot_api import OWNER, TOKEN
from folder_chat import channels_running
from serving import browsing, open_view, serving


@pytest.mark.slow
def test_the_dashboard_sets_the_bot_up_and_pairs_with_no_restart(
    telegram, start_bot, configure, open_agent, cli
):
    configure(telegram__token=None, telegram__owner_ids=[])
    agent = open_agent()
    with channels_running(agent), serving(agent) as served, browsing(served) as page:
        card = open_view(page, "settings/accounts").locator("[data-key=telegram]")
        assert "`" not in card.inner_text()
        card.get_by_text("Set up", exact=True).click()
        for token, outcome in (("1:wrong", "does not know this bot"), (TOKEN, "bot @ever_bot")):
            card.get_by_label("Bot token").fill(token)
            card.get_by_role("button", name="Try and save").click()
            page.get_by_text(outcome).wait_for()
        open_view(page, "settings/channels").get_by_role("button", name="Pair", exact=True).click()
        telegram.write(page.locator("dialog pre").inner_text())
        telegram.shown("We are paired")
    assert agent.channels.store("telegram").owners.all() == [str(OWNER)]
    assert "Telegram knows the bot @ever_bot" in " ".join(cli("doctor").out.split())
