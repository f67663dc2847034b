"""The forms of Settings: the model, settings, restart, MCP servers and backups."""

import json
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse

from ....agent import Agent
from ....agent.model_setup import (
    Server,
    check_models,
    connect_model,
    plan_accounts,
    separate_fast_model,
)
from ....config.editing import add_servers, in_force, parse_value, unset, update_settings
from ....config.errors import EverthreadError, InputError, SettingsError
from ....config.loading import flatten, read_file
from ....config.member_settings import check_address
from ....config.models import SERVER_SECRETS
from ....models.chat import WITHOUT_TOOLS
from ....models.failures import server_name
from ....models.providers import PROVIDERS, provider_of
from ....models.tiers import is_configured
from ..advice import in_page_words
from ..forms import CurrentAgent, FormField, FormResult, fragment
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
        accounts=plan_accounts(agent.settings).all(),
        has_tools=model.tools,
        without_tools=WITHOUT_TOOLS,
    )


def _server(
    agent: CurrentAgent,
    provider: FormField,
    url: FormField = "",
    key: FormField = "",
    header: FormField = "",
) -> Server:
    usual = PROVIDERS[provider].base_url if provider in PROVIDERS else None
    if address := url.strip() or usual:
        check_address(agent.home, address)
    return Server.reach(provider, url.strip(), key.strip(), headers=[*filter(None, [header])])


ProviderServer = Annotated[Server, Depends(_server)]


@router.get("/settings/model")
def offer_providers(agent: CurrentAgent) -> HTMLResponse:
    return HTMLResponse(connect_form(agent))


@router.post("/settings/models")
def offer_models(
    agent: CurrentAgent,
    server: ProviderServer,
    provider: FormField,
    url: FormField = "",
    key: FormField = "",
    header: FormField = "",
) -> HTMLResponse:
    separate = separate_fast_model(agent.home)
    return fragment(
        "choose_model",
        zone=None if agent.settings.timezone else agent.settings.zone,
        given={"provider": provider, "url": url, "key": key, "header": header},
        models=server.chat_models,
        main=server.suggestion,
        separate=separate,
        fast=None if separate else server.fast_suggestion(server.suggestion),
    )


@router.post("/settings/model")
def connect(
    agent: CurrentAgent,
    request: Request,
    server: ProviderServer,
    name: FormField = "",
    fast: FormField = "",
    zone: FormField = "",
) -> dict[str, str]:
    _require_no_import(request)
    connected = connect_model(agent.home, server, name.strip() or server.suggestion, fast or None)
    if zone:
        with suppress(SettingsError):  # A browser may name a zone that this machine lacks.
            update_settings(agent.home, {"timezone": zone})
    return {**restart(request), "say": in_page_words(connected.summary)}


@router.post("/settings/model/account")
def use_account(agent: CurrentAgent, name: FormField) -> FormResult:
    plan_accounts(agent.settings).use(name)
    return FormResult(f"{name} is now in use.")


@router.get("/settings/model/test")
def try_models(agent: CurrentAgent) -> HTMLResponse:
    return fragment("settings/model_test", checks=list(check_models(agent.settings)))


@router.post("/settings/theme")
def set_theme(
    request: Request, theme: FormField, accent: FormField = "", tint: FormField = ""
) -> dict:
    colours = {"custom": [accent, tint], "accent": [accent]}.get(theme)
    changes = {"web.theme": "custom", "web.colours": colours} if colours else {"web.theme": theme}
    update_settings(request.app.state.agents.served.home, changes)
    return {"restyle": True}


@router.get("/settings/value")
def offer_value(agent: CurrentAgent, key: str) -> HTMLResponse:
    value = in_force(agent.home, key)
    typed = "" if value is None else value if isinstance(value, str) else json.dumps(value)
    return fragment("setting", key=key, value=typed, secret=key.endswith(_SECRET_ENDINGS))


@router.post("/settings/value")
def set_value(
    agent: CurrentAgent, key: FormField, value: FormField = "", confirmed: FormField = ""
) -> FormResult | dict[str, str]:
    if "*" * 10 in value:  # A secret as it is shown, which would replace the real one.
        raise InputError("This holds a hidden secret. Type the secret in place of the asterisks.")
    value = value.strip()
    if not confirmed and (dropped := _dropped_with(agent, key, value)):
        warning = f"{' and '.join(dropped)} will be removed, being meant for the old server."
        return {"ask": f"{warning} Go on?"}
    return FormResult(agent.config.set(key, value))


def _dropped_with(agent: Agent, key: str, typed: str) -> list[str]:
    """The saved secrets that go when this setting names another server."""
    section, _, last = key.rpartition(".")
    saved, value = dict(flatten(read_file(agent.home.config))), parse_value(typed)
    if last not in ("base_url", "url") or saved.get(key, value) == value:
        return []
    secrets = (f"{section}.{each}" for each in SERVER_SECRETS)
    return [name for name in secrets if any(f"{each}.".startswith(f"{name}.") for each in saved)]


def _require_no_import(request: Request) -> None:
    if any(each.is_running for each in request.app.state.imports.values()):
        raise InputError("This restarts the server. Wait until the import has finished.")


@router.post("/settings/revoke")
def revoke(agent: CurrentAgent, name: FormField) -> FormResult:
    agent.approvals.revoke(name)
    return FormResult("It will ask again.")


@router.post("/settings/restart")
def restart(request: Request) -> dict[str, str]:
    _require_no_import(request)
    state = request.app.state
    # Settings that no agent can open with must not take the server down.
    Agent(state.agents.served.home, background=False).close()
    state.restart()
    return {"restarting": state.boot}


@router.get("/settings/boot")
def boot(request: Request) -> str:
    """An id that differs after each restart."""
    return request.app.state.boot


@router.post("/mcp-servers/sign-in")
def start_sign_in(agent: CurrentAgent, name: FormField) -> HTMLResponse:
    url = agent.integrations.start_sign_in(name)
    return fragment("settings/sign_in", name=name, url=url, to="mcp-servers")


@router.post("/mcp-servers/add")
def add_mcp_servers(agent: CurrentAgent, pasted: FormField = "") -> FormResult:
    return FormResult(f"Saved {', '.join(add_servers(agent.home, pasted))}.")


@router.post("/mcp-servers/remove")
def remove_mcp_server(agent: CurrentAgent, name: FormField) -> FormResult:
    with suppress(EverthreadError):  # It may have no sign-in.
        agent.integrations.sign_out(name)
    unset(agent.home, f"mcpServers.{name}")
    return FormResult(f"Removed {name}.")


@router.post("/mcp-servers/finish")
def finish_sign_in(agent: CurrentAgent, name: FormField, address: FormField = "") -> FormResult:
    agent.integrations.finish_sign_in(name, address)
    return FormResult(f"Signed in to {name}.")


@router.post("/mcp-servers/sign-out")
def sign_out(agent: CurrentAgent, name: FormField) -> FormResult:
    return FormResult(agent.integrations.sign_out(name))


@router.post("/backups")
def back_up(agent: CurrentAgent) -> FormResult:
    before = agent.backups.all()
    is_new = agent.backups.make() not in before
    return FormResult("Backed up." if is_new else "Nothing has changed since the last backup.")
