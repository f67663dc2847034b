"""The view that sets up the agent's browser, and in which the owner signs in to sites."""

import asyncio
from base64 import b64encode

from fastapi import Request

from .....config.errors import InputError
from ...forms import CurrentAgent, FormField, FormResult
from ...markup import Markup, render
from ...page import ViewRouter

router = ViewRouter()

_FIELD = "field:"


@router.view("settings/browser", "Browser", order=48, live=False)
def browser(agent: CurrentAgent) -> Markup:
    problem = ""
    try:
        if page := agent.browser.sign_in_page():
            picture = b64encode(page.screenshot).decode()
            return render("browser_sign_in", page=page, picture=picture, prefix=_FIELD)
    except InputError as error:
        agent.browser.cancel_sign_in()
        problem = f"The sign-in has ended. {error}"
    settings, sites = agent.browser.settings, agent.browser.signed_in()
    return render("browser", settings=settings, sites=sites, problem=problem)


@router.post("/browser/set-up")
def set_up(agent: CurrentAgent, path: FormField = "") -> FormResult:
    return FormResult(agent.browser.set_up(path.strip()))


@router.post("/browser/off")
def turn_off(agent: CurrentAgent) -> FormResult:
    agent.browser.turn_off()
    return FormResult("The browser is off.")


@router.post("/browser/sign-in")
def start_sign_in(agent: CurrentAgent, url: FormField) -> FormResult:
    agent.browser.start_sign_in(url)
    return FormResult()


@router.post("/browser/sign-in/submit")
async def submit_sign_in(agent: CurrentAgent, request: Request) -> FormResult:
    form = {key: str(value) for key, value in (await request.form()).items()}
    typed = {key.removeprefix(_FIELD): form[key] for key in form if key.startswith(_FIELD)}
    await asyncio.to_thread(agent.browser.submit_sign_in, typed, form.get("button", ""))
    return FormResult()


@router.post("/browser/sign-in/finish")
def finish_sign_in(agent: CurrentAgent) -> FormResult:
    return FormResult(f"The agent can now use your sign-in to {agent.browser.finish_sign_in()}.")


@router.post("/browser/sign-in/cancel")
def cancel_sign_in(agent: CurrentAgent) -> FormResult:
    agent.browser.cancel_sign_in()
    return FormResult()


@router.post("/browser/sign-out")
def sign_out(agent: CurrentAgent, site: FormField) -> FormResult:
    agent.browser.sign_out(site)
    return FormResult(f"Signed out of {site}.")
