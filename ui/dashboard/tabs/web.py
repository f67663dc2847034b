"""The Web tab: the apps that the agent has made."""

from urllib.parse import quote, urlencode

import gradio as gr

from ..markup import Markup, empty, render
from ..page import TabPage

TITLE = "Web"
ORDER = 62

_NONE = "There are no apps yet. Ask for one in the chat, such as a photo diary."


def build(page: TabPage) -> None:
    with gr.Row(elem_classes="et-controls"):
        chosen = gr.Dropdown([], label="App", interactive=True, filterable=False, scale=4)
        reload = gr.Button("Reload", scale=0, min_width=110)
    frame = page.panel()

    def show(address: str | None, request: gr.Request) -> Markup:
        if address is None:
            return empty(_NONE)
        query = urlencode({"agent": dict(request.query_params).get("agent", "")})
        return render("app", link=f"/apps{quote(address)}?{query}", address=address)

    def refresh(address: str | None, request: gr.Request) -> tuple[object, Markup]:
        sandbox = page.agent(request).sandbox
        addresses = [f"/{each}" for each in sandbox.pages.addresses()]
        addresses += [f"/port/{port}/" for port in sandbox.wait(sandbox.pages.ports())]
        address = address if address in addresses else next(iter(addresses), None)
        return gr.update(choices=addresses, value=address), show(address, request)

    page.on_open(refresh, [chosen, frame], [chosen], shows_memory=False)
    reload.click(lambda: "", None, frame).then(refresh, chosen, [chosen, frame])
    chosen.input(show, chosen, frame)
