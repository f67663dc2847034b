"""The Settings tab's forms: the model, settings, restart, MCP servers and backups."""

import json
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse

from ....agent import Agent
from ....agent.model_setup import Server, connect_model, separate_fast_model
from ....config.editing import update_settings
from ....config.errors import InputError
from ....config.showing import in_force
from ....models.chat import WITHOUT_TOOLS
from ....models.failures import server_name
from ....models.providers import PROVIDERS, provider_of
from ....models.tiers import is_configured
from ..forms import Done, Field, Visited, fragment
from ..markup import render

router = APIRouter(prefix="/ui")

_SECRET_ENDINGS = ("key", "token", "password", "secret")


def connect_form(agent: Agent) -> str:
    model = agent.settings.model
    return render(
        "connect",
        providers=PROVIDERS,
        chosen=provider_of(model),
        current=is_configured(model) and (model.name or "the provider's usual model"),
        server=server_name(model),
        fast=agent.settings.fast_model.name,
        has_tools=model.tools,
        without_tools=WITHOUT_TOOLS,
    )


def _server(provider: Field, url: Field = "", key: Field = "", header: Field = "") -> Server:
    return Server.reach(provider, url.strip(), key.strip(), headers=[*filter(None, [header])])


Reached = Annotated[Server, Depends(_server)]


@router.get("/settings/model")
def offer_providers(agent: Visited) -> HTMLResponse:
    return HTMLResponse(connect_form(agent))


@router.post("/settings/models")
def offer_models(
    agent: Visited,
    server: Reached,
    provider: Field,
    url: Field = "",
    key: Field = "",
    header: Field = "",
) -> HTMLResponse:
    separate = separate_fast_model(agent.home)
    return fragment(
        "choose_model",
        given={"provider": provider, "url": url, "key": key, "header": header},
        models=server.chat_models,
        main=server.suggestion,
        separate=separate,
        fast=None if separate else server.fast_suggestion(server.suggestion),
    )


@router.post("/settings/model")
def connect(
    agent: Visited, request: Request, server: Reached, name: Field = "", fast: Field = ""
) -> dict[str, str]:
    connected = connect_model(agent.home, server, name.strip() or server.suggestion, fast or None)
    return {**restart(request), "say": connected.summary}


@router.post("/settings/theme")
def set_theme(request: Request, theme: Field, accent: Field = "", tint: Field = "") -> dict:
    colours = {"custom": [accent, tint], "accent": [accent]}.get(theme)
    changes = {"web.theme": "custom", "web.colours": colours} if colours else {"web.theme": theme}
    update_settings(request.app.state.agents.served.home, changes)
    return {"restyle": True}


@router.get("/settings/value")
def offer_value(agent: Visited, key: str) -> HTMLResponse:
    value = in_force(agent.home, key)
    typed = "" if value is None else value if isinstance(value, str) else json.dumps(value)
    return fragment("setting", key=key, value=typed, secret=key.endswith(_SECRET_ENDINGS))


@router.post("/settings/value")
def set_value(agent: Visited, key: Field, value: Field = "") -> Done:
    if "*" * 10 in value:  # A secret as it is shown, which would replace the real one.
        raise InputError("This holds a hidden secret. Type the secret in place of the asterisks.")
    return Done(agent.outside.set_setting(key, value))


@router.post("/settings/revoke")
def revoke(agent: Visited, name: Field) -> Done:
    agent.approvals.revoke(name)
    return Done("It will ask again.")


@router.post("/settings/restart")
def restart(request: Request) -> dict[str, str]:
    state = request.app.state
    # Settings that no agent can open with must not take the server down.
    Agent(state.agents.served.home, background=False).close()
    state.restart()
    return {"restarting": state.boot}


@router.get("/settings/boot")
def boot(request: Request) -> str:
    """Differs after each restart."""
    return request.app.state.boot


@router.post("/mcp-servers/sign-in")
def start_sign_in(agent: Visited, name: Field) -> HTMLResponse:
    return fragment("mcp_sign_in", name=name, url=agent.outside.start_sign_in(name))


@router.post("/mcp-servers/finish")
def finish_sign_in(agent: Visited, name: Field, address: Field = "") -> Done:
    agent.outside.finish_sign_in(name, address)
    return Done(f"Signed in to {name}.")


@router.post("/mcp-servers/sign-out")
def sign_out(agent: Visited, name: Field) -> Done:
    return Done(agent.outside.sign_out(name))


@router.post("/backups")
def back_up(agent: Visited) -> Done:
    before = agent.backups.all()
    is_new = agent.backups.make() not in before
    return Done("Backed up." if is_new else "Nothing has changed since the last backup.")
