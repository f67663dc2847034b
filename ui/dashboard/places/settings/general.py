"""The views of the model, the theme, access, MCP servers, backups and every setting."""

from fastapi import Request
from fastapi.responses import HTMLResponse

from .....config.editing import in_force
from .....config.loading import flatten, load_settings
from ... import themes
from ...forms import CurrentAgent, fragment
from ...markup import Markup, render, table
from ...page import ViewRouter
from ...routes.settings import connect_form

router = ViewRouter()

_LIVE = {"web": {"theme", "colours"}}


@router.view("settings/model", "Model", order=10)
def model(agent: CurrentAgent) -> str:
    return connect_form(agent)


@router.view("settings/appearance", "Appearance", order=20)
def appearance(request: Request) -> Markup:
    web = load_settings(request.app.state.agents.served.home).web
    current = themes.chosen_theme(web)
    return render("appearance", themes=themes.THEMES, chosen=web.theme, current=current)


@router.view("settings/access", "Access", order=30)
def access(agent: CurrentAgent) -> Markup:
    return render("access", allowed=agent.approvals.allowed())


@router.view("settings/mcp", "MCP servers", order=50, live=False)
def mcp_servers(agent: CurrentAgent) -> Markup:
    return render("mcp_servers", servers=agent.integrations.mcp_servers())


@router.view("settings/backups", "Backups", order=60, live=False)
def backups(agent: CurrentAgent) -> Markup:
    found, zone = agent.backups.all(), agent.memory.zone
    rows = [(each.name, each.made.astimezone(zone), each.size) for each in found]
    return render(
        "backups",
        listed=table(("Backup", "Made", "Size"), rows) if rows else "",
        folder=agent.home.backups,
        command=agent.backups.store.restore_command,
    )


@router.get("/backups/checks")
def backup_checks(agent: CurrentAgent) -> HTMLResponse:
    """Apart from the view, since they read the whole of the newest backup."""
    checks = agent.backups.health_checks(agent.home, agent.settings)
    return fragment("settings/checks", checks=checks)


@router.view("settings/all", "All settings", order=70)
def everything(agent: CurrentAgent, q: str = "") -> Markup:
    saved = load_settings(agent.home)
    rows = flatten(in_force(agent.home))
    return render(
        "all_settings",
        q=q,
        rows=[(key, value) for key, value in rows if q.strip().lower() in key.lower()],
        waiting=saved.model_dump(exclude=_LIVE) != agent.settings.model_dump(exclude=_LIVE),
        path=agent.home.config,
    )
