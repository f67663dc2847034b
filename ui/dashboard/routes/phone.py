"""The installed app's routes: its manifest, service worker, share target and notifications."""

import secrets
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse

from ....config.errors import InputError
from ...http import SHARE_PATH, body_within
from ...push import PushNotification, PushNotifier
from ..forms import FormField, FormResult
from .chat import SENT_BYTES

router = APIRouter()

_STATIC = Path(__file__).parents[1] / "static"
_KEPT_SHARES = 5
_MANIFEST: dict[str, Any] = {
    "id": "/",
    "name": "Everthread",
    "short_name": "Everthread",
    "description": "A personal AI agent that has no sessions and does not forget.",
    "start_url": "/",
    "scope": "/",
    "display": "standalone",
    "background_color": "#4f46e5",
    "theme_color": "#4f46e5",
    "icons": [
        {
            "src": f"/ui/static/icon-{size}.png",
            "sizes": f"{size}x{size}",
            "type": "image/png",
            "purpose": "any maskable",
        }
        for size in (192, 512)
    ],
    "share_target": {
        "action": SHARE_PATH,
        "method": "POST",
        "enctype": "multipart/form-data",
        "params": {
            "title": "title",
            "text": "text",
            "url": "url",
            "files": [{"name": "files", "accept": ["*/*"]}],
        },
    },
}


def _device(request: Request) -> str:
    if not (device := request.scope["device"]):
        raise InputError("Only a browser that is signed in can get notifications.")
    return device


def _notifier(request: Request) -> PushNotifier:
    return request.app.state.push


def _shares(request: Request) -> Path:
    return request.app.state.agents.served.home.uploads / "shared"


ThisDevice = Annotated[str, Depends(_device)]
Notifier = Annotated[PushNotifier, Depends(_notifier)]
SharesFolder = Annotated[Path, Depends(_shares)]


@router.get("/manifest.webmanifest")
@router.get("/manifest.json")  # Gradio's page names this one, until its link is replaced.
def manifest() -> JSONResponse:
    return JSONResponse(_MANIFEST, media_type="application/manifest+json")


@router.get("/service-worker.js")
def service_worker() -> FileResponse:
    """At the root, since a worker's scope is its own folder."""
    return FileResponse(_STATIC / "service-worker.js", media_type="text/javascript")


@router.post(SHARE_PATH)
async def share(request: Request, folder: SharesFolder) -> RedirectResponse:
    """Keep a shared form as it came, for the page to put in its composer. Nothing is sent."""
    body, name = await body_within(request, SENT_BYTES), secrets.token_hex(16)
    if body is None:
        return RedirectResponse("/?page=talk&shared=too-large", 303)
    kind = request.headers.get("content-type", "").encode("latin-1")

    def keep() -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for unclaimed in sorted(folder.iterdir(), key=lambda p: p.stat().st_mtime)[:-_KEPT_SHARES]:
            unclaimed.unlink()
        (folder / name).write_bytes(kind + b"\n" + body)

    await run_in_threadpool(keep)
    return RedirectResponse(f"/?page=talk&shared={name}", 303)


@router.post("/ui/shared")
def take_shared(folder: SharesFolder, name: FormField) -> Response:
    if name == "too-large":
        raise InputError(f"What you share can hold at most {SENT_BYTES // 10**6} MB.")
    if not (name.isalnum() and (path := folder / name).is_file()):
        raise InputError("What you shared is no longer here. Share it again.")
    kind, _, body = path.read_bytes().partition(b"\n")
    path.unlink()
    # Never under the type that it came with, which could make a page of it.
    return Response(
        body, media_type="application/octet-stream", headers={"X-Form": kind.decode("latin-1")}
    )


@router.get("/ui/push/key")
def push_key(notifier: Notifier) -> dict[str, str]:
    return {"key": notifier.public_key()}


@router.post("/ui/push/on")
def push_on(
    request: Request, notifier: Notifier, device: ThisDevice, subscription: FormField
) -> FormResult:
    notifier.subscribe(device, subscription, str(request.base_url))
    request.app.state.agents.hub(None).changed()
    return FormResult("Notifications are on for this device.")


@router.post("/ui/push/off")
def push_off(request: Request, notifier: Notifier, device: ThisDevice) -> FormResult:
    notifier.unsubscribe(device)
    request.app.state.agents.hub(None).changed()
    return FormResult("Notifications are off for this device.")


@router.post("/ui/push/test")
def push_test(notifier: Notifier, device: ThisDevice) -> FormResult:
    notifier.send(device, PushNotification("Everthread", "Notifications work.", "/", "test"))
    return FormResult("A notification is on its way.")
