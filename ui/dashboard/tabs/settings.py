"""The Settings tab."""

import gradio as gr

from ....config.editing import in_force
from ....config.loading import flatten, load_settings
from .. import themes
from ..markup import render, table
from ..page import TabPage
from ..routes.settings import connect_form

TITLE, ORDER = "Settings", 90

_LIVE = {"web": {"theme", "colours"}}


def build(page: TabPage) -> None:
    def appearance() -> str:
        web = load_settings(page.agents.served.home).web
        current = themes.chosen_theme(web)
        return render("appearance", themes=themes.THEMES, chosen=web.theme, current=current)

    def model(request: gr.Request) -> str:
        return connect_form(page.agent(request))

    def access(request: gr.Request) -> str:
        return render("access", allowed=page.agent(request).approvals.allowed())

    def mcp_servers(request: gr.Request) -> str:
        return render("mcp_servers", servers=page.agent(request).integrations.mcp_servers())

    def backups(request: gr.Request) -> str:
        agent = page.agent(request)
        found, zone = agent.backups.all(), agent.memory.zone
        rows = [(each.name, each.made.astimezone(zone), each.size) for each in found]
        return render(
            "backups",
            checks=agent.backups.health_checks(agent.home, agent.settings),
            listed=table(("Backup", "Made", "Size"), rows) if rows else "",
            folder=agent.home.backups,
            command=agent.backups.store.restore_command,
        )

    def everything(wanted: str, request: gr.Request) -> str:
        agent = page.agent(request)
        saved = load_settings(agent.home)
        rows = flatten(in_force(agent.home))
        return render(
            "all_settings",
            rows=[(key, value) for key, value in rows if wanted.strip().lower() in key.lower()],
            waiting=saved.model_dump(exclude=_LIVE) != agent.settings.model_dump(exclude=_LIVE),
            path=agent.home.config,
        )

    with gr.Tabs():
        with gr.Tab("Appearance"):
            page.view(appearance)
        with gr.Tab("Model"):
            page.view(model)
        with gr.Tab("Access"):
            page.view(access)
        with gr.Tab("MCP servers"):
            page.view(mcp_servers)
        with gr.Tab("Backups"):
            page.view(backups)
        with gr.Tab("All settings"):
            with gr.Row(elem_classes="et-controls"):
                wanted = gr.Textbox(label="Filter", placeholder="Part of a name", max_lines=1)
            view = page.view(everything, [wanted])
            wanted.change(everything, wanted, view, show_progress="hidden")
