"""The view of signed-in devices: pairing one, its notifications, and signing one out."""

from typing import Annotated

from fastapi import Depends, Request

from .....config.errors import InputError
from ....devices import PAIRING_MINUTES, Sessions, pairing_link
from ....http import LOOPBACK
from ...forms import CurrentAgent, FormField, FormResult
from ...markup import Markup, render
from ...page import ViewRouter

router = ViewRouter()


def _phones_address(request: Request) -> str | None:
    """Where a phone reaches this server: as this browser does, unless that is on loopback."""
    if request.url.hostname not in LOOPBACK:
        return str(request.base_url).rstrip("/")
    return request.app.state.agents.served.config.current().https.url


PhonesAddress = Annotated[str | None, Depends(_phones_address)]


@router.view("settings/devices", "Devices", order=25)
def devices(agent: CurrentAgent, request: Request, url: PhonesAddress) -> Markup:
    found = Sessions(agent.home).devices()
    mine = next((each for each in found if each.id == request.scope["device"]), None)
    return render("settings/devices", devices=found, mine=mine, url=url, zone=agent.memory.zone)


@router.post("/devices/pair")
def pair(agent: CurrentAgent, url: PhonesAddress) -> FormResult:
    import segno

    if not url:
        raise InputError("A phone cannot reach this server until it has an HTTPS address.")
    code = Sessions(agent.home).new_code()
    picture = segno.make_qr(pairing_link(url, code)).svg_data_uri(scale=6, light="white")
    shown = {"picture": picture, "url": url, "code": code, "minutes": PAIRING_MINUTES}
    return FormResult(sheet=render("settings/pairing", **shown))


@router.post("/devices/sign-out")
def sign_out(agent: CurrentAgent, id: FormField) -> FormResult:
    return FormResult(f"Signed out: {Sessions(agent.home).sign_out(id).name}.")
