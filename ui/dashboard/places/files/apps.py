"""The apps that the agent has made."""

from urllib.parse import quote, urlencode

from fastapi import Request

from ...forms import CurrentAgent
from ...markup import Markup, empty, render
from ...page import ViewRouter

router = ViewRouter()


@router.view("files/apps", "Apps", order=40, live=False)
def apps(agent: CurrentAgent, request: Request, app: str = "") -> Markup:
    sandbox = agent.sandbox
    paths = [f"/{each}" for each in sandbox.pages.addresses()]
    paths += [f"/port/{port}/" for port in sandbox.wait(sandbox.pages.ports())]
    if not paths:
        return empty("There are no apps yet. Ask for one in Talk, such as a photo diary.")
    chosen = app if app in paths else paths[0]
    query = urlencode({"agent": request.query_params.get("agent", "")})
    return render("app", paths=paths, chosen=chosen, source=f"/apps{quote(chosen)}?{query}")
