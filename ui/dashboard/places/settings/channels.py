"""The view that pairs chat accounts, and chooses where reminders go."""

from .....agent.messaging.channels import CODE_MINUTES, channel_names
from .....agent.messaging.reminders import (
    choose_reminders_channel,
    reminders_channel,
    where_reminders_go,
)
from ...forms import CurrentAgent, FormField, FormResult
from ...markup import Markup, render
from ...page import ViewRouter

router = ViewRouter()


@router.view("settings/channels", "Chat apps", order=16)
def channels(agent: CurrentAgent) -> Markup:
    names = filter(agent.channels.is_set_up, channel_names())
    return render(
        "settings/channels",
        accounts={name: agent.channels.store(name).owners.all() for name in names},
        is_member=bool(agent.home.member),
        chosen=reminders_channel(agent),
        reminders=where_reminders_go(agent),
    )


@router.post("/channels/pair")
def pair(agent: CurrentAgent, name: FormField, another: FormField = "") -> FormResult:
    code = agent.channels.store(name).owners.new_code(another=bool(another))
    return FormResult(sheet=render("settings/channel_code", code=code, minutes=CODE_MINUTES))


@router.post("/channels/unpair")
def unpair(agent: CurrentAgent, name: FormField) -> FormResult:
    agent.channels.store(name).owners.unpair()
    return FormResult("Unpaired. An account that the settings name stays.")


@router.post("/channels/reminders")
def choose_for_reminders(agent: CurrentAgent, name: FormField = "") -> FormResult:
    choose_reminders_channel(agent, name)
    return FormResult(where_reminders_go(agent))
