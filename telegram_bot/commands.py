"""The slash commands. Each blocks, and returns its answer."""

import difflib
import secrets
from collections.abc import Callable
from dataclasses import dataclass

from ..agent import ConfirmationNeeded
from ..agent.messaging.outbox import OutboxEntry
from ..config.errors import InputError, one_line
from ..memory.erasure.plans import Preview, ids_in
from ..record.items import PRIVATE
from . import views
from .cast import AgentRouter, ChatBinding
from .topics import topic_card

_THREADS_SHOWN = 30
_LOOK_BACK = 20
_GLIMPSE_CHARS = 100

Answer = str | Preview | OutboxEntry


@dataclass(frozen=True)
class Verb:
    takes: str
    does: str
    run: Callable[[AgentRouter, ChatBinding, str], Answer]
    is_private: bool = True
    """Asked in a group, it is answered in the owner's own chat."""


def answer(cast: AgentRouter, seat: ChatBinding, name: str, argument: str) -> Answer:
    if not (verb := verb_for(name)):
        nearest = difflib.get_close_matches(name, VERBS, 1) or ["help"]
        raise InputError(f"There is no /{name}. Try /{nearest[0]}.")
    if verb.takes[:1].isalpha() and not argument:
        raise InputError(f"Write /{name} {verb.takes}.")
    return verb.run(cast, seat, argument)


def verb_for(name: str) -> Verb | None:
    return VERBS.get("help" if name == "start" else name)


def _help(_: AgentRouter, __: ChatBinding, ___: str) -> str:
    lines = (f"/{name} {verb.takes}".rstrip() + f": {verb.does}" for name, verb in VERBS.items())
    return "\n".join(["Write, speak or send a file, and I will answer and remember.", "", *lines])


def _stop(_: AgentRouter, seat: ChatBinding, __: str) -> str:
    return "Stopped." if seat.agent.runs.stop(seat.thread) else "Nothing is running here."


def _threads(cast: AgentRouter, seat: ChatBinding, name: str) -> str:
    if name:
        if seat.place.is_group:
            raise InputError("A group keeps its own thread.")
        thread = seat.agent.memory.threads.get(name)
        return f"This chat is now in {cast.move(seat.place, seat.name, thread.name).thread}."
    lines = [
        f"{'→' if each.name == seat.thread else '•'} {each.name} ({each.messages:,})"
        + " in a group" * (each.audience != PRIVATE)
        for each in seat.agent.threads.all()[:_THREADS_SHOWN]
    ]
    return "\n".join([*lines, "", "/threads NAME goes to one."])


def _fork(cast: AgentRouter, seat: ChatBinding, name: str) -> Answer:
    if not name and seat.place.topic_id:
        return topic_card(seat.place, secrets.token_hex(4))
    if seat.place.is_group:
        raise InputError("In a group, /fork by itself gives a topic an agent of its own.")
    if not name:
        raise InputError("Write /fork NAME.")
    branch = seat.agent.threads.fork(seat.thread, name)
    cast.move(seat.place, seat.name, branch.name)
    return f"This chat is now in the branch {branch.name}. /threads {seat.thread} goes back."


def _waiting(_: AgentRouter, seat: ChatBinding, number: str) -> str:
    inbox = seat.agent.inbox
    if number:
        inbox.withdraw(number)
        return "The message is withdrawn."
    lines = [
        f"{each.id}. {one_line(' '.join([each.text, *each.files]), _GLIMPSE_CHARS)}"
        for each in inbox.waiting(seat.thread)
    ]
    return "\n".join(
        [*lines, "", "/waiting NUMBER withdraws one."] if lines else ["Nothing waits."]
    )


def _branches(_: AgentRouter, seat: ChatBinding, number: str) -> str:
    threads = seat.agent.threads
    if number:
        return "\n\n".join(f"{each.speaker}: {each.text}" for each in threads.branch(number))
    lines = [
        f"{each.id}. {one_line(each.first, _GLIMPSE_CHARS)} ({each.messages:,})"
        for each in threads.branches(seat.thread, _THREADS_SHOWN)
    ]
    hint = "/branches NUMBER shows one, and /restore NUMBER brings it back."
    return "\n".join([*lines, "", hint]) if lines else "Nothing has been set aside here."


def _restore(_: AgentRouter, seat: ChatBinding, argument: str) -> str:
    number, *rest = argument.split()
    try:
        thread = seat.agent.threads.restore(number, confirmed=rest == ["yes"])
    except ConfirmationNeeded as needed:
        return f"{needed.leaving.warning} To go on, send /restore {number} yes"
    return f"Branch {number} is back in {thread.name}."


def _recall(_: AgentRouter, seat: ChatBinding, query: str) -> str:
    return views.hits(seat.agent.memory.recall(query)) or "Nothing relevant is remembered."


def _why(_: AgentRouter, seat: ChatBinding, memory_id: str) -> str:
    recent = seat.agent.threads.history(seat.thread, _LOOK_BACK)
    replies = [each.id for each in recent if each.role == "assistant"]
    if not (memory_id or replies):
        raise InputError("I have said nothing here yet. Write /why ID for a memory.")
    return views.explanation(seat.agent.memory.why(memory_id or replies[-1]))


def _forget(_: AgentRouter, seat: ChatBinding, what: str) -> Answer:
    ids = ids_in(what)
    plan = seat.agent.preview_forgetting(*ids, matching=None if ids else what)
    return plan or plan.listing.outcome


def _personality(_: AgentRouter, seat: ChatBinding, name: str) -> str:
    personalities = seat.agent.memory.personalities
    if name:
        return personalities.get(name).body or "It is empty."
    lines = (f"• {each.name}: {each.description}" for each in personalities.all().values())
    return "\n".join(
        [*lines, "", "/personality NAME shows one. Ask me to take one on or change it."]
    )


def _jobs(cast: AgentRouter, seat: ChatBinding, argument: str) -> str:
    schedules = seat.agent.schedules
    if argument:
        verb, _, schedule_id = argument.partition(" ")
        return schedules.timetable.change(verb.lower(), schedule_id)
    troubled = cast.first.schedules.post.outbox.troubled()
    lines = [str(each) for each in schedules.all()] or ["Nothing is scheduled."]
    lines += (each.trouble(seat.agent.memory.zone) for each in troubled)
    return "\n\n".join(lines)


def _config(_: AgentRouter, seat: ChatBinding, argument: str) -> str:
    key, *value = argument.split(maxsplit=1) or [""]
    if not value:
        return seat.agent.outside.settings_text(key or None)
    return seat.agent.outside.set_setting(key, value[0])


VERBS = {
    "help": Verb("", "this list", _help, is_private=False),
    "stop": Verb("", "stop what is running here", _stop, is_private=False),
    "threads": Verb("[NAME]", "list the threads, or go to one", _threads),
    "fork": Verb("[NAME]", "branch this thread; in a topic, give it an agent", _fork, False),
    "waiting": Verb("[NUMBER]", "messages that wait for their turn, or withdraw one", _waiting),
    "branches": Verb("[NUMBER]", "what edits and retries set aside, or read one", _branches),
    "restore": Verb("NUMBER", "bring one of those back", _restore),
    "recall": Verb("QUERY", "search memory", _recall),
    "why": Verb("[ID]", "what went into the last reply, or into a memory", _why),
    "forget": Verb("TEXT or #ID", "erase it everywhere, after a preview", _forget),
    "personality": Verb("[NAME]", "list the personalities, or show one", _personality),
    "jobs": Verb("[pause|resume|delete ID]", "reminders and scheduled jobs", _jobs),
    "config": Verb("[KEY [VALUE]]", "show or change a setting", _config),
}
