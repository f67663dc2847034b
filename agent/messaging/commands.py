"""The slash commands of every chat. Each blocks, and returns an answer for the chat to show."""

import difflib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

from ...config.errors import InputError
from ...config.past import PAGE_HITS, Filter, queries_in
from ...memory.erasure.plans import Preview
from ...models.plan_accounts import PlanAccounts
from ...record.incoming import Incoming
from ...record.old_branches import ConfirmationNeeded
from ...record.runs.run import Terms
from ..agent import Agent
from . import presenters
from .addresses import ChatAddress
from .outbox import Outbox
from .reminders import choose_reminders_channel, where_reminders_go

_LISTED = 20
_BRIEF_THREADS = 30
BRIEF_CHARS = 400
_COMMAND = re.compile(r"/([a-z]+)(?:\s+(.*))?", re.DOTALL)
_OPTION = re.compile(
    r'(?<!\S)(mode|since|until|speaker|about|thread|kind|offset):(?:["“]([^"”]*)["”]|(\S+))'
)
_BRIEF_PAGE = 10
_ALIASES = {"start": "help", "personalities": "personality"}


class CommandChat(Protocol):
    """What a command knows of the chat in which it was typed."""

    @property
    def agent(self) -> Agent: ...

    @property
    def thread(self) -> str: ...

    @property
    def is_group(self) -> bool: ...

    @property
    def brief(self) -> bool:
        """Whether long results are cut, as for a phone."""
        ...

    @property
    def terms(self) -> Terms:
        """What the owner's turns run under here."""
        ...

    @property
    def outbox(self) -> Outbox:
        """Where messages to the owner wait. A forked agent's chat uses the first agent's."""
        ...

    def move(self, thread: str) -> None:
        """Go on in this thread, which is made if it is new."""


@dataclass(frozen=True)
class YesNoQuestion:
    """A warning, and the command line that goes on in spite of it."""

    text: str
    command: str

    def __str__(self) -> str:
        return f"{self.text} To go on, send {self.command}"


Answer = str | Preview | YesNoQuestion | Incoming
"""Plain text, an erasure to review, a question, or a message to send to the chat's thread."""


@dataclass(frozen=True)
class SlashCommand:
    """An entry of a table of commands."""

    takes: str
    """Its argument, in brackets if it may be left out."""
    does: str
    run: Callable[[CommandChat, str], Answer]
    is_private: bool = True
    """Typed in a group, it is answered in the owner's own chat."""


Commands = Mapping[str, SlashCommand]


def parse_command(text: str) -> tuple[str, str] | None:
    """The name and argument of a typed command. None for a message, such as "/etc/hosts is odd"."""
    found = _COMMAND.fullmatch(text)
    return (found[1], found[2] or "") if found else None


def find_command(name: str, commands: Commands | None = None) -> SlashCommand | None:
    return (commands or COMMANDS).get(_ALIASES.get(name, name))


def run_command(
    chat: CommandChat, name: str, argument: str, commands: Commands | None = None
) -> Answer:
    """Run one of `commands`: by default `COMMANDS`, to which a chat may add its own."""
    commands = commands or COMMANDS
    if not (command := find_command(name, commands)):
        nearest = difflib.get_close_matches(name, commands, 1) or ["help"]
        raise InputError(f"There is no /{name}. Try /{nearest[0]}.")
    if command.takes[:1].isalpha() and not argument.strip():
        raise InputError(f"Write /{name} {command.takes}.")
    if command.run is _help:
        return _list_of(commands)
    return command.run(chat, argument.strip())


def _help(_: CommandChat, __: str) -> str:
    return _list_of(COMMANDS)


def _list_of(commands: Commands) -> str:
    lines = (f"/{name} {each.takes}".rstrip() + f": {each.does}" for name, each in commands.items())
    return "\n".join(["Write to me or send a file, and I will answer and remember.", "", *lines])


def _stop(chat: CommandChat, _: str) -> str:
    return "Stopped." if chat.agent.runs.stop(chat.thread) else "Nothing is running here."


def _retry(chat: CommandChat, argument: str) -> Answer:
    _refuse_in_group(chat, "In a group, edit your message to have it answered again.")
    if argument not in ("", "yes"):
        raise InputError("Write /retry by itself.")
    message_id = chat.agent.threads.last_owner_message(chat.thread)
    if not argument and (leaving := chat.agent.preview_retry(chat.thread, message_id)):
        return YesNoQuestion(leaving.warning, "/retry yes")
    return Incoming(terms=chat.terms, replaces=message_id, confirmed=bool(argument))


def _work(chat: CommandChat, task: str) -> Incoming:
    _refuse_in_group(chat, "Give a task in your own chat.")
    return Incoming(task, terms=replace(chat.terms, topology="work"))


def _runs(chat: CommandChat, number: str) -> str:
    runs, zone = chat.agent.runs, chat.agent.memory.zone
    if number:
        runs.cancel(number)
        return f"Run {number} is cancelled."
    active = runs.all(_LISTED, active=True)
    text = presenters.runs(active, runs.calls, zone)
    return f"{text}\n\n/runs NUMBER cancels one." if active else text


def _approvals(chat: CommandChat, _: str) -> str:
    return presenters.approvals(chat.agent.approvals.pending(), _most_chars(chat))


def _waiting(chat: CommandChat, number: str) -> str:
    if number:
        chat.agent.inbox.withdraw(number)
        return "The message is withdrawn."
    found = chat.agent.inbox.waiting(chat.thread)
    text = presenters.waiting(found, chat.agent.memory.zone)
    return f"{text}\n\n/waiting NUMBER withdraws one." if found else text


def _history(chat: CommandChat, _: str) -> str:
    text = presenters.messages(chat.agent.threads.history(chat.thread, _LISTED), _most_chars(chat))
    return f"{text}\n\n{_waiting(chat, '')}" if chat.agent.inbox.waiting(chat.thread) else text


def _threads(chat: CommandChat, name: str) -> str:
    if name:
        return _thread(chat, chat.agent.threads.get(name).name)
    found = chat.agent.threads.all()[: _BRIEF_THREADS if chat.brief else None]
    text = presenters.threads(found, chat.agent.memory.zone, chat.thread)
    return f"{text}\n\n/threads NAME goes to one."


def _thread(chat: CommandChat, name: str) -> str:
    _refuse_in_group(chat, "A group keeps its own thread.")
    chat.move(name)
    return f"This chat is now in {chat.thread}."


def _fork(chat: CommandChat, name: str) -> str:
    _refuse_in_group(chat, "In a group, /fork by itself gives a topic an agent of its own.")
    before = chat.thread
    chat.move(chat.agent.threads.fork(before, name).name)
    return f"This chat is now in the branch {chat.thread}. /threads {before} goes back."


def _branches(chat: CommandChat, number: str) -> str:
    if number:
        return presenters.messages(chat.agent.threads.branch(number))
    found = chat.agent.threads.branches(chat.thread)
    text = presenters.branches(found, chat.agent.memory.zone)
    hint = "/branches NUMBER shows one, and /restore NUMBER brings it back."
    return f"{text}\n\n{hint}" if found else text


def _restore(chat: CommandChat, argument: str) -> Answer:
    number, *rest = argument.split()
    try:
        thread = chat.agent.threads.restore(number, confirmed=rest == ["yes"])
    except ConfirmationNeeded as needed:
        return YesNoQuestion(needed.leaving.warning, f"/restore {number} yes")
    return f"Branch {number} is back in {thread.name}."


def _recall(chat: CommandChat, query: str) -> str:
    return presenters.hits(chat.agent.memory.recall(query), brief=chat.brief)


def _search(chat: CommandChat, argument: str) -> str:
    words, options, paging = _past_options(chat, argument)
    mode = options.pop("mode", "best")
    page = chat.agent.memory.past.search(queries_in(words), Filter(**options), mode, **paging)
    return presenters.past(page, "offset:", brief=chat.brief)


def _read(chat: CommandChat, argument: str) -> str:
    what, options, paging = _past_options(chat, argument)
    if options:
        raise InputError(f"/read takes no {min(options)}. /search does.")
    return presenters.past(chat.agent.memory.past.read(what, **paging), "offset:", brief=chat.brief)


def _outline(chat: CommandChat, argument: str) -> str:
    return _search(chat, f"mode:outline {argument}")


def _past_options(chat: CommandChat, argument: str) -> tuple[str, dict[str, Any], dict[str, int]]:
    """The words of a line, its options such as since:2026-03, and the page that it asks for."""
    options = {name: quoted or plain for name, quoted, plain in _OPTION.findall(argument)}
    offset = options.pop("offset", "0")
    if not re.fullmatch("[0-9]{1,9}", offset):
        raise InputError("Write the offset as a number, like offset:30.")
    paging = {"offset": int(offset), "limit": _BRIEF_PAGE if chat.brief else PAGE_HITS}
    return _OPTION.sub("", argument).strip(), options, paging


def _why(chat: CommandChat, memory_id: str) -> str:
    if not memory_id:
        recent = chat.agent.threads.history(chat.thread, _LISTED)
        if not (replies := [each.id for each in recent if each.role == "assistant"]):
            raise InputError("I have said nothing here yet. Write /why ID for a memory.")
        memory_id = replies[-1]
    return presenters.explanation(chat.agent.memory.why(memory_id), brief=chat.brief)


def _remember(chat: CommandChat, text: str) -> str:
    return presenters.hits([chat.agent.memory.remember(text)], brief=chat.brief)


def _refused(chat: CommandChat, argument: str) -> str:
    match argument.lower().split():
        case []:
            found = chat.agent.refused.all(_LISTED)
            hint = "\n\n/refused accept ID stores one, and /refused dismiss ID drops it."
            return "\n".join(map(str, found)) + hint if found else "Nothing was refused."
        case ["accept" | "dismiss" as verb, key]:
            return chat.agent.refused.resolve(key, verb == "accept")
        case _:
            raise InputError("Write /refused, /refused accept ID or /refused dismiss ID.")


def _pins(chat: CommandChat, _: str) -> str:
    return (
        f"{presenters.pins(chat.agent.pins.all())}\n\n/pin TEXT adds one; /unpin ID takes one out."
    )


def _pin(chat: CommandChat, text: str) -> str:
    if edited := re.fullmatch(r"#(\d+)(.*)", text, re.DOTALL):
        return presenters.pins([chat.agent.pins.edit(edited[1], edited[2])])
    return presenters.pins([chat.agent.pins.add(text)])


def _unpin(chat: CommandChat, pin_id: str) -> str:
    return presenters.unpinned(chat.agent.pins.remove(pin_id))


def _forget(chat: CommandChat, what: str) -> Answer:
    words = what.split()
    # A bare number is a text, such as a code.
    if all(word.startswith("#") and word[1:].isdigit() for word in words):
        plan = chat.agent.preview_forgetting(*words)
    else:
        plan = chat.agent.preview_forgetting(matching=what)
    return plan or plan.listing.outcome


def _trace(chat: CommandChat, _: str) -> str:
    return presenters.trace(chat.agent.threads.trace(chat.thread))


def _personality(chat: CommandChat, name: str) -> str:
    personalities = chat.agent.memory.personalities
    if name:
        return personalities.get(name).body or "It is empty."
    text = presenters.personalities(personalities.all().values())
    return f"{text}\n\n/personality NAME shows one. Ask me to take one on or change it."


def _jobs(chat: CommandChat, argument: str) -> str:
    schedules = chat.agent.schedules
    if argument:
        verb, _, schedule_id = argument.partition(" ")
        return schedules.timetable.change(verb.lower(), schedule_id)
    lines = [str(each) for each in schedules.all()] or ["Nothing is scheduled."]
    lines += (each.trouble(chat.agent.memory.zone) for each in chat.outbox.troubled())
    return "\n\n".join(lines)


def _reminders(chat: CommandChat, where: str) -> str:
    if (where := where.lower()) == "here":
        if not (address := ChatAddress.parse(chat.terms.channel)):
            raise InputError("Name a channel, as in /reminders telegram.")
        where = address.channel
    if where:
        choose_reminders_channel(chat.agent, "" if where == "reset" else where)
    return where_reminders_go(chat.agent)


def _commitments(chat: CommandChat, argument: str) -> str:
    book = chat.agent.commitments
    match argument.split(maxsplit=1):
        case []:
            found = book.all()
            hint = "/commitments done ID closes one; so does drop. reopen and undo take that back."
            return f"{presenters.commitments(found)}\n\n{hint}" if found else "Nothing is open."
        case ["closed"]:
            return presenters.commitments(book.all("closed", _LISTED))
        case ["add", what]:
            return presenters.commitment(book.add(what))
        case [verb, commitment_id]:
            return presenters.commitment(book.change(verb.lower(), commitment_id))
    raise InputError("Write /commitments and closed, add TEXT, or done, drop, reopen or undo ID.")


def _plans(chat: CommandChat, argument: str) -> str:
    accounts = PlanAccounts.managed_in(chat.agent.home, chat.agent.settings.model)
    if argument:
        accounts.use(argument)
    return presenters.plans(accounts.all())


def _config(chat: CommandChat, argument: str) -> str:
    match argument.split(maxsplit=1):
        case [key, value]:
            return chat.agent.config.set(key, value)
        case _:
            return chat.agent.config.text(argument or None)


def _refuse_in_group(chat: CommandChat, reason: str) -> None:
    if chat.is_group:
        raise InputError(reason)


def _most_chars(chat: CommandChat) -> int | None:
    return BRIEF_CHARS if chat.brief else None


COMMANDS = {
    "help": SlashCommand("", "this list", _help, is_private=False),
    "stop": SlashCommand("", "stop what is running here", _stop, is_private=False),
    "retry": SlashCommand("", "answer your last message again", _retry),
    "work": SlashCommand("TASK", "work through a long task", _work),
    "runs": SlashCommand("[NUMBER]", "what is running or waiting, or cancel one", _runs),
    "approvals": SlashCommand("", "the tool calls that wait for your answer", _approvals),
    "waiting": SlashCommand("[NUMBER]", "messages that wait, or withdraw one", _waiting),
    "history": SlashCommand("", "this thread's last messages", _history),
    "threads": SlashCommand("[NAME]", "list the threads, or go to one", _threads),
    "thread": SlashCommand("NAME", "go to a thread, new or old", _thread),
    "fork": SlashCommand("NAME", "branch this thread, and go there", _fork, is_private=False),
    "branches": SlashCommand("[NUMBER]", "what retries set aside, or read one", _branches),
    "restore": SlashCommand("NUMBER", "bring one of those back", _restore),
    "recall": SlashCommand("QUERY", "search memory", _recall),
    "search": SlashCommand("WORDS", "search or list, as in: mode:all since:2026 boiler", _search),
    "read": SlashCommand("DAY, THREAD or #ID", "read it, or around it", _read),
    "outline": SlashCommand("SUBJECT", "trace it over time", _outline),
    "why": SlashCommand("[ID]", "what went into the last reply, or into a memory", _why),
    "remember": SlashCommand("TEXT", "store a fact", _remember),
    "refused": SlashCommand("[accept|dismiss ID]", "facts that were not stored, and why", _refused),
    "pins": SlashCommand("", "what I keep in mind in every conversation", _pins),
    "pin": SlashCommand("TEXT", "add to that; #ID before the text edits a pin", _pin),
    "unpin": SlashCommand("ID", "take a pin out", _unpin),
    "forget": SlashCommand("TEXT or #ID", "erase it everywhere, after a preview", _forget),
    "trace": SlashCommand("", "what the last prompt was made of", _trace),
    "personality": SlashCommand("[NAME]", "list the personalities, or show one", _personality),
    "commitments": SlashCommand("[done|drop ID]", "what is promised or waited for", _commitments),
    "jobs": SlashCommand("[pause|resume|delete ID]", "reminders and scheduled jobs", _jobs),
    "reminders": SlashCommand("[here|CHANNEL|reset]", "where reminders go", _reminders),
    "plans": SlashCommand("[NAME]", "your Claude Code or Codex accounts, or switch", _plans),
    "config": SlashCommand("[KEY [VALUE]]", "show or change a setting", _config),
}
