import httpx
import pytest
from night_purposes import judges, promote, proposes
from serving import browsing, serving

from everthread.features.ingest.event import EVENT_BYTES

TRAP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__effort="fast")


def test_the_endpoint_takes_json_forms_and_files_from_the_owner_only(agent):
    with serving(agent) as served:

        def post(query="", **options):
            return served.client.post(f"/events{query}", **options)

        stranger = httpx.post(f"{served.url}/events", content=b"Walrus", trust_env=False)
        assert stranger.status_code == 401
        sent = [
            post(json={"text": "I keep bees", "mine": True, "time": "2024-03-15T10:00:00"}),
            post("?name=boiler.txt&link=https://example.org/b", content=b"The boiler is fixed"),
            post(files={"file": ("gate.md", b"The gate is green")}, data={"mine": "true"}),
        ]
        assert [each.json()["imported"] for each in sent] == [1, 1, 1]
        refused = [
            post(json={"txet": "Walrus"}),
            post(content=b"{", headers={"content-type": "application/json"}),
            post("?mine=perhaps", content=b"Walrus"),
            post(),
            post(content=b"x" * (EVENT_BYTES + 1)),
        ]
        assert [each.status_code for each in refused] == [400, 400, 400, 400, 413]
    found = agent.memory.recall("bees boiler gate walrus", 10)
    assert {(hit.details["link"], hit.origin, hit.time.year == 2024) for hit in found} == {
        ("note#line=0,1", "owner", True),
        ("https://example.org/b#line=0,1", "external", False),
        ("gate.md#line=0,1", "owner", False),
    }


@pytest.mark.slow
def test_the_dashboard_runs_a_night_and_answers_and_undoes_its_proposals(agent, model):
    from playwright.sync_api import expect

    for fact in ("I work at Acme", "I drive a Volvo", f"I drive a Skoda {TRAP}"):
        agent.memory.remember(fact)
    model.default["consolidate"] = proposes(
        promote("Acme", "Work", "Works at Acme"),
        promote("Acme", "Work", "Is a surgeon"),
        ("supersede", ["Volvo", "Skoda"], {"evidence": "drive a Skoda"}),
    )
    model.default["night_review"] = judges(Skoda="unsure", surgeon="no")
    with serving(agent) as served, browsing(served, "memory/me/nights") as page:
        view = page.locator("#et-view")
        expect(view).to_contain_text("Consolidation has not run yet")
        view.get_by_role("button", name="Consolidate now").click()
        expect(view).to_contain_text(TRAP)
        view.get_by_role("button", name="Reject").click()
        page.locator(".et-toast").get_by_role("button", name="Undo").click()
        expect(page.locator(".et-toast")).to_contain_text("waits for you again")
        view.get_by_role("button", name="Accept").click()
        expect(view).not_to_contain_text("Waiting for you")
        assert len(agent.memory.known()) == 2
        assert [line.text for line in agent.night.profile.lines()] == ["Works at Acme"]
        page.on("dialog", lambda dialog: dialog.accept())
        view.get_by_role("button", name="Undo the run").click()
        expect(view.get_by_role("button", name="Undo")).to_have_count(0)
    assert (len(agent.memory.known()), agent.night.profile.lines()) == (3, [])
