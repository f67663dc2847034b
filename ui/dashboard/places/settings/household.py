"""The household: the owner's list of members, and a member's own account."""

from fastapi import Request

from .....agent import Agent
from .....agent.messaging.channels import CODE_MINUTES, channel_names
from .....config.errors import InputError
from .....config.members import member_of, read_roster
from ....access import owner_token
from ....devices import INVITATION_DAYS, invitation_link
from ...forms import CurrentAgent, FormField, FormResult
from ...markup import Markup, render
from ...page import ViewRouter
from .devices import PhonesAddress

router = ViewRouter()


def _person(request: Request) -> Agent:
    """The visitor's first agent, whichever one the page has switched to."""
    return request.app.state.agents.served


@router.view("settings/household", "Household", order=27)
def household(request: Request) -> Markup:
    agent = _person(request)
    names = filter(agent.channels.is_set_up, channel_names())
    chats = {name: agent.channels.store(name).owners.all() for name in names}
    roster = read_roster(agent.home)
    if member := member_of(agent.home):
        budget = agent.background.budget() if agent.settings.budget.hard else None
        return render(
            "settings/member", member=member, owner=roster.owner, budget=budget, chats=chats
        )
    members, grants = agent.members.all(), agent.members.grantable()
    return render("settings/household", members=members, roster=roster, grants=grants, chats=chats)


@router.post("/members/add")
def invite(
    _: CurrentAgent, request: Request, url: PhonesAddress, name: FormField, me: FormField = ""
) -> FormResult:
    agent = _person(request)
    if me:
        agent.members.name_owner(me)
    member = agent.members.add(name)
    link = invitation_link(agent.home.of_member(member.name), url or str(request.base_url)[:-1])
    note = f"It signs them in once, within {INVITATION_DAYS} days."
    if not url:
        note += " It works on this machine only, until the dashboard has an HTTPS address."
    return _showing(f"Send {member.name} this link", link, note)


@router.post("/members/me")
def name_owner(_: CurrentAgent, request: Request, name: FormField) -> FormResult:
    _person(request).members.name_owner(name)
    return FormResult("Saved.")


@router.post("/members/grant")
def grant(
    _: CurrentAgent, request: Request, name: FormField, grant: FormField, revoke: FormField = ""
) -> FormResult:
    _person(request).members.grant(name, grant, revoke=bool(revoke))
    return FormResult("Revoked." if revoke else "Granted.")


@router.post("/members/budget")
def budget(
    _: CurrentAgent, request: Request, id: FormField, tokens: FormField, dollars: FormField
) -> FormResult:
    try:
        limits = int(tokens), float(dollars)
    except ValueError:
        raise InputError("A budget is a number of tokens and a number of dollars.") from None
    _person(request).members.set_budget(id, *limits)
    return FormResult("Saved.")


@router.post("/members/remove")
def remove(_: CurrentAgent, request: Request, name: FormField) -> FormResult:
    return FormResult(f"Removed {_person(request).members.remove(name).name}.")


@router.post("/household/pair")
def pair_chat(request: Request, channel: FormField, another: FormField = "") -> FormResult:
    channels = _person(request).channels
    if not channels.is_set_up(channel):
        raise InputError(f"The channel {channel} is not set up.")
    code = channels.store(channel).owners.new_code(another=bool(another))
    note = f"Within {CODE_MINUTES} minutes, from an account of your own: it gets your memory."
    return _showing("Send this to the bot", f"/start {code}", note)


@router.post("/household/unpair")
def unpair_chat(_: CurrentAgent, request: Request, channel: FormField) -> FormResult:
    _person(request).channels.store(channel).owners.unpair()
    return FormResult("Unpaired.")


@router.post("/household/token")
def show_token(request: Request) -> FormResult:
    note = "Programs send it as “Authorization: Bearer”. Whoever has it has your memory."
    return _showing("Your token", owner_token(_require_member(request)), note)


@router.post("/household/leave")
def leave(request: Request, name: FormField = "") -> FormResult:
    if name.strip().casefold() != str(_require_member(request).home.member).casefold():
        raise InputError("Type your name to confirm. Nothing was erased.")
    request.app.state.leave()
    return FormResult("All that was yours is erased.")


def _require_member(request: Request) -> Agent:
    if not (agent := _person(request)).home.member:
        raise InputError("This is for members. You are the owner.")
    return agent


def _showing(title: str, secret: str, note: str) -> FormResult:
    return FormResult(sheet=render("settings/secret", title=title, secret=secret, note=note))
