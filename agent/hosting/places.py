"""Finds where in the record a hosted turn belongs. Going back in a graph's history forks it."""

from itertools import count

from ...config.errors import InputError
from ...memory.memory import Memory
from ...record import threads
from ...record.branches import Branch
from ...record.items import load_item
from ...record.threads import Thread


def going_on_from(memory: Memory, thread_id: int, message_id: int | None, name: str) -> Thread:
    """That thread, if the owner has said nothing in it since the message. Otherwise a fork.

    `name` is what the graph calls its thread. If it is another, the graph's thread is a copy.
    """
    with memory.record.read() as db:
        try:
            thread = threads.by_id(db, thread_id)
        except InputError:  # The owner has deleted it.
            return new_thread(memory, name)
        after = load_item(db, message_id).position if message_id else 0
        since = Branch.ending_at(db, thread.head_id).messages(db, after, thread.messages)
    if thread.name.startswith(name) and not any(each.role == "user" for each in since):
        return thread
    if message_id is None:
        return new_thread(memory, name)
    return memory.threads.fork(thread.name, _unused(memory, name), message_id)


def new_thread(memory: Memory, name: str) -> Thread:
    return memory.threads.create(_unused(memory, name))


def _unused(memory: Memory, name: str) -> str:
    names = (f"{name} ({number})" if number > 1 else name for number in count(1))
    with memory.record.read() as db:
        return next(each for each in names if not threads.find(db, each))
