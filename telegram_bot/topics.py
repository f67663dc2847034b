"""The owner's choice of what a forum topic is: a thread, a clean agent or a clone."""

from ..agent.messaging.addresses import ChatAddress
from ..agent.messaging.outbox import OutboxEntry, card
from .cast import AgentRouter, name_for

_CHOICE = (
    "This topic is a thread of mine{scope}. It can instead have an agent of its own, with its own "
    "memory and workspace: a clean one, or a clone of me as I am now."
)
_WARNING = (
    "A clone holds all of your private memory and files. Everyone in this group, now and later, "
    "can ask it about them and read its answers. Clone it here?"
)


def topic_card(place: ChatAddress, occasion: str = "") -> OutboxEntry:
    scope = ", and I recall only what was said to me in this group" * place.is_group
    return card(
        f"topic:{place.channel}:{occasion}",
        place,
        _CHOICE.format(scope=scope),
        thread="Keep as a thread",
        clean="Clean agent",
        clone="Clone",
    )


def warning_card(place: ChatAddress) -> OutboxEntry:
    return card(f"clone:{place.channel}", place, _WARNING, cancel="Cancel", clone="Clone it here")


def fork_for(cast: AgentRouter, place: ChatAddress, *, clone: bool) -> str:
    seat = cast.seat(place)
    if seat.name:
        return "This topic has an agent of its own already."
    name = stem = name_for(place, seat.thread.rpartition(" ")[0])[:56]
    # One that is there already may be a clone from before, so it is never taken over.
    for number in range(2, 100):
        if not cast.first.home.fork(name).root.exists():
            break
        name = f"{stem} {number}"
    cast.first.fork(name, "everything" if clone else "nothing")
    cast.move(place, name, name_for(place, "topic"))
    return f"From now on this topic talks to the {'cloned' if clone else 'clean'} agent “{name}”."
