"""`everthread devices` and `everthread https`"""

import io
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..config.errors import EverthreadError, InputError
from .command import Commands, CurrentHome, IdArgument
from .output import Report, table, tell

if TYPE_CHECKING:
    from ..config.sections import HttpsSettings

app = Commands()
devices = app.group("devices", "Pair a phone, and see or sign out the devices that are signed in.")
https = app.group("https", "Give the dashboard an HTTPS address, which a phone needs.")

_WAIT_SECONDS = 60
HostArgument = Annotated[str, typer.Argument(help="Its name, such as agent.example.org.")]
PortOption = Annotated[int, typer.Option(help="The port of the HTTPS address.")]
OwnCaOption = Annotated[
    bool, typer.Option("--own-ca", help="Let Caddy sign the certificate, for a private network.")
]


@devices.command("list")
def list_devices(home: CurrentHome) -> Report:
    """Show the devices that are signed in."""
    from ..config.loading import load_settings
    from ..ui.devices import Sessions, short_id

    found, zone = Sessions(home).devices(), load_settings(home).zone
    rows = (
        (short_id(each), each.name, each.last_used.astimezone(zone), _on_or_off(each.notified))
        for each in found
    )
    listed = table(("id", "device", "last opened", "notifications"), rows)
    return found, listed if found else "No device is signed in."


@devices.command()
def pair(
    home: CurrentHome,
    url: Annotated[str | None, typer.Option(help="The address, if you run its proxy.")] = None,
) -> Report:
    """Show a QR code that signs in one phone."""
    from ..config.loading import load_settings

    if not (url := url or load_settings(home).https.url):
        raise InputError("A phone needs an HTTPS address. See `everthread https --help`.")
    if not url.startswith(("https://", "http://")):
        raise InputError("--url must start with https://.")
    return _pairing(home, url.rstrip("/"))


@devices.command("sign-out")
def sign_out(home: CurrentHome, id: IdArgument) -> Report:
    """Sign a device out. Its notifications and open pages end too."""
    from ..ui.devices import Sessions

    device = Sessions(home).sign_out(id)
    return device, f"Signed out: {device.name}."


@https.command()
def status(home: CurrentHome) -> Report:
    """Show the address, and whether it answers."""
    from ..config.loading import load_settings
    from ..ui.https import HttpsProxy

    if not (settings := load_settings(home).https).url:
        return {"url": None}, "There is no HTTPS address. See `everthread https --help`."
    problem = HttpsProxy(home).problem(settings)
    return {"url": settings.url, "problem": problem}, f"{settings.url}\n{problem or 'It answers.'}"


@https.command()
def tailscale(home: CurrentHome, port: PortOption = 443) -> Report:
    """Through Tailscale. Only the devices in your tailnet reach it."""
    from ..ui.https import tailscale_host

    return _turn_on(home, via="tailscale", host=tailscale_host(), port=port)


@https.command()
def caddy(
    home: CurrentHome, host: HostArgument, port: PortOption = 443, own_ca: OwnCaOption = False
) -> Report:
    """Through Caddy on this machine, to which the name must lead."""
    from ..ui.https import require_program

    require_program("caddy")
    return _turn_on(home, via="caddy", host=host, port=port, own_ca=own_ca)


@https.command()
def ssh(
    home: CurrentHome,
    server: Annotated[str, typer.Argument(help="As ssh takes it, such as you@example.org.")],
    host: HostArgument,
    port: PortOption = 443,
    own_ca: OwnCaOption = False,
    tunnel_port: Annotated[int, typer.Option(help="The tunnel's port on the server.")] = 8767,
    tunnel_only: Annotated[
        bool, typer.Option("--tunnel-only", help="Start no Caddy: the server has a proxy already.")
    ] = False,
) -> Report:
    """Through a tunnel to a server of yours that has Caddy, and to which the name leads."""
    from ..ui.https import require_program

    require_program("ssh")
    tunnel = {"server": server, "tunnel_port": tunnel_port, "tunnel_only": tunnel_only}
    return _turn_on(home, via="ssh", host=host, port=port, own_ca=own_ca, **tunnel)


@https.command()
def off(home: CurrentHome) -> Report:
    """Give the address up."""
    _save(home, None)
    return {"url": None}, "The dashboard has no HTTPS address now."


def _turn_on(home: CurrentHome, **chosen: Any) -> Report:
    from ..ui.https import HttpsProxy

    settings, proxy = _save(home, chosen), HttpsProxy(home)
    if not proxy.is_kept_up():
        advice = "Start `everthread serve`, then pair a phone with `everthread devices pair`."
        return {"url": settings.url}, f"The address will be {settings.url}\n{advice}"
    tell(f"Waiting for {settings.url} to answer…")
    began = time.time()
    while problem := proxy.problem(settings):
        if time.time() > began + _WAIT_SECONDS or proxy.has_ended_since(began):
            raise EverthreadError(
                f"{settings.url}: {problem} The server keeps trying until `everthread https off`."
            )
        time.sleep(0.5)
    return _pairing(home, str(settings.url))


def _save(home: CurrentHome, section: dict[str, Any] | None) -> "HttpsSettings":
    from ..config.editing import update_settings
    from ..config.loading import load_settings

    update_settings(home, {"https": section})
    return load_settings(home).https


def _pairing(home: CurrentHome, url: str) -> Report:
    import segno

    from ..ui.devices import PAIRING_MINUTES, Sessions, pairing_link

    home.create()
    code = Sessions(home).new_code()
    link, drawn = pairing_link(url, code), io.StringIO()
    segno.make_qr(link).terminal(drawn, compact=True)
    text = (
        f"{drawn.getvalue()}\nScan this with the phone's camera, or open {url} and type {code}.\n"
        f"It signs in one device, within {PAIRING_MINUTES} minutes."
    )
    return {"url": url, "code": code, "link": link}, text


def _on_or_off(is_on: bool) -> str:
    return "on" if is_on else "off"
