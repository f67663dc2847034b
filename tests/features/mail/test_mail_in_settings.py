import pytest
from mail_servers import PASSWORD
from serving import browsing, open_view, serving


@pytest.mark.slow
def test_the_dashboard_saves_an_account_only_if_it_works(open_agent, dovecot, servers):
    from playwright.sync_api import expect

    agent = open_agent()
    with serving(agent) as served, browsing(served) as page:
        card = open_view(page, "settings/accounts").locator("[data-key=mail]")
        card.get_by_text("Set up", exact=True).click()
        card.get_by_text("More choices").click()
        for key, value in {"address": dovecot.new_user(), "password": "wrong", **servers}.items():
            card.locator(f"[name='field:{key}']").fill(value)
        card.get_by_role("button", name="Try and save").click()
        expect(page.locator(".et-toast")).to_contain_text("refuses the password")
        assert not agent.accounts.get("mail").is_set_up

        card.locator("[name='field:password']").fill(PASSWORD)
        card.get_by_role("button", name="Try and save").click()
        expect(page.locator(".et-toast")).to_contain_text("Saved.")
        with page.expect_response("**/accounts/test*") as tested:
            card.get_by_role("button", name="Test").click()
        assert "can send" in tested.value.json()["say"]
        assert PASSWORD not in served.client.get("/ui/view/settings/accounts").text
