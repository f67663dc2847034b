"""Outside accounts, such as mail and calendars. Each feature says what its form asks for."""

import asyncio

from fastapi import Request

from .....agent.accounts import ConnectResult
from .....config.member_settings import may_set
from ...forms import CurrentAgent, FormField, FormResult
from ...markup import Markup, render
from ...page import ViewRouter

router = ViewRouter()

_FIELD = "field:"


@router.view("settings/accounts", "Accounts", order=15, live=False)
def accounts(agent: CurrentAgent) -> Markup:
    states = [each for each in agent.accounts.all() if may_set(agent.home, each.account.section)]
    return render("settings/accounts", states=states, prefix=_FIELD)


@router.post("/accounts/connect")
async def connect(agent: CurrentAgent, request: Request, id: FormField) -> FormResult:
    form = await request.form()
    typed = {key.removeprefix(_FIELD): str(form[key]) for key in form if key.startswith(_FIELD)}
    return _result(id, await asyncio.to_thread(agent.accounts.connect, id, typed))


@router.post("/accounts/finish")
def finish_sign_in(agent: CurrentAgent, name: FormField, address: FormField = "") -> FormResult:
    return _result(name, agent.accounts.finish_sign_in(name, address))


@router.post("/accounts/test")
def try_account(agent: CurrentAgent, name: FormField) -> FormResult:
    return FormResult(agent.accounts.test(name))


@router.post("/accounts/disconnect")
def disconnect(agent: CurrentAgent, name: FormField) -> FormResult:
    return FormResult(agent.accounts.disconnect(name))


def _result(name: str, result: ConnectResult) -> FormResult:
    if url := result.sign_in_url:
        return FormResult(sheet=render("settings/sign_in", name=name, url=url, to="accounts"))
    if result.asks:
        return FormResult(sheet=render("settings/sign_in_code", name=name, asks=result.asks))
    return FormResult(result.summary)
