"""In which channel a person gets their reminders, and all else that they did not just ask for."""

from ...config.errors import InputError
from ...record.database import get_property, set_property
from ...record.details import MessageDetail
from ...record.items import PRIVATE, derived_from, load_items
from ...record.messages import Message
from ...record.runs import ledger
from ...record.runs.run import TO_OWNER
from ..agent import Agent
from .addresses import ChatAddress
from .channels import channel_names

_CHOSEN = "reminders_channel"


def reminders_channel(agent: Agent) -> str:
    """The chosen channel's name, or '' if there is none or it no longer reaches the person."""
    with agent.memory.record.read() as db:
        name = get_property(db, _CHOSEN)
    return name if name and _reaches(agent, name) else ""


def choose_reminders_channel(agent: Agent, name: str) -> None:
    """With '', each reminder goes back to the chat where it was made."""
    if name and not _reaches(agent, name):
        raise InputError(f"No account of yours is paired in {name}. See `everthread channels`.")
    with agent.memory.record.write() as db:
        set_property(db, _CHOSEN, name)


def where_reminders_go(agent: Agent) -> str:
    if name := reminders_channel(agent):
        return f"Reminders go to {name.title()}."
    return "A reminder goes to the chat where it was made, and any other to all your channels."


def destination_of(message: Message, agent: Agent, channel: str) -> str:
    """Where this channel is to send a message of the person's first agent. '' is nowhere."""
    if not (chosen := reminders_channel(agent)):
        return message.channel
    made_in = ChatAddress.parse(message.channel)
    is_moved = made_in and made_in.channel != chosen and _is_private_reminder(message, agent)
    if is_moved or message.channel == TO_OWNER:
        return TO_OWNER if channel == chosen else ""
    return message.channel


def _reaches(agent: Agent, name: str) -> bool:
    return (
        name in channel_names()
        and agent.channels.is_set_up(name)
        and bool(agent.channels.store(name).owners.all())
    )


def _is_private_reminder(message: Message, agent: Agent) -> bool:
    """Whether it is a reminder or a job's report, and not a group's."""
    item_id = int(message.id)
    with agent.memory.record.read() as db:
        if load_items(db, [item_id])[item_id].audience != PRIVATE:
            return False
        for source in load_items(db, derived_from(db, [item_id]).get(item_id, ())).values():
            run_id = MessageDetail.of(source.detail).run
            run = ledger.find(db, run_id) if run_id else None
            if source.kind == "schedule" or (run and run.is_scheduled):
                return True
    return False
