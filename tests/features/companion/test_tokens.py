"""Who gets a companion's token, and whose agent it reaches."""

from contextlib import contextmanager

import pytest
from accessibility import barriers
from playwright.sync_api import expect
from scripted import Say
from serving import browsing, serving
from toolkit import call, offered
from websockets.exceptions import ConnectionClosed

from everthread.features.companion.desktop.program import dial
from everthread.features.companion.desktop.switches import DesktopSettings
from everthread.features.companion.protocol import REVOKED, Capture, DesktopStatus

pytestmark = pytest.mark.slow


@contextmanager
def connected(served, token, *abilities):
    with dial(DesktopSettings(url=served.url, token=token)) as socket:
        socket.send(DesktopStatus(abilities=abilities).model_dump_json())
        yield socket


def closing_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(60)
    return closed.value.rcvd.code


def test_the_dashboard_makes_lists_and_revokes_a_token(agent, tmp_path):
    with serving(agent) as served, browsing(served, "settings/companion") as page:
        page.get_by_label("The desktop's name").fill("laptop")
        page.get_by_role("button", name="Make a token").click()
        token = page.get_by_role("textbox", name="Token").input_value()
        page.screenshot(path=tmp_path / "token.png")
        page.keyboard.press("Escape")
        expect(page.locator("[data-key=laptop]")).to_contain_text("not connected")
        assert barriers(page) == []
        with connected(served, token, "screen") as socket:
            expect(page.locator("[data-key=laptop]")).to_contain_text("on: screen")
            page.screenshot(path=tmp_path / "list.png")
            page.on("dialog", lambda dialog: dialog.accept())
            page.get_by_role("button", name="Revoke").click()
            assert closing_code(socket) == REVOKED
        expect(page.locator("[data-key=laptop]")).to_have_count(0)


def test_doctor_has_a_row_for_each_companion(cli):
    cli("companion", "token", "laptop")
    assert "laptop: not connected" in cli("doctor").out


def test_each_person_has_their_own_desktops_and_captures(model, open_agent, cli):
    owner = open_agent(model__api_key="sk-owners-0123456789", model__base_url=model.url)
    key = cli("members", "add", "Anna", "--json").json["token"]
    anna, as_anna = owner.members.agent("Anna"), {"Authorization": f"Bearer {key}"}
    with (
        serving(owner) as served,
        connected(served, owner.companions.links.add("laptop"), "look", "commands") as owners,
        connected(served, anna.companions.links.add("tablet"), "screen") as annas,
    ):
        for socket, text in ((owners, "Hotel Quillfeather"), (annas, "Hotel Marrowbone")):
            socket.send(Capture(app="Browser", text=text).model_dump_json())
            socket.recv(60)
        for person, word in ((owner, "Quillfeather"), (anna, "Marrowbone")):
            (hit,) = person.memory.recall("What was that hotel I looked at?")
            assert word in hit.text

        owner.ask("Hello")
        assert "desktop_look" in offered(model)
        model.will(call("desktop_look", desktop="laptop"), Say("I cannot."))
        anna.ask("Look at the laptop")
        assert {x for x in offered(model) if x.startswith("desktop")} == {"desktop_recall"}
        with pytest.raises(TimeoutError):
            owners.recv(1)

        view = served.client.get("/ui/view/settings/companion", headers=as_anna).text
        assert "tablet" in view and 'data-key="laptop"' not in view
        revoking = served.client.post(
            "/ui/companion/revoke", data={"name": "laptop"}, headers=as_anna
        )
        assert revoking.status_code == 400
        owner.members.remove("Anna")
        assert closing_code(annas) == REVOKED
        assert owner.companions.links.all()[0].status()
