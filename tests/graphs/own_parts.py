"""Parts as an owner would write them, in the home folder's plugins."""

from everthread.graphs.turn import chain
from everthread.memory.compression import Cut
from everthread.memory.observations.entries import Entry


def weather(state, runtime):
    return {"notes": ["It is raining."]}


def with_weather(nodes):
    steps = ("recall", "compress", "weather", "personality_inject", "act", "post_process")
    return chain({**nodes, "weather": weather}, *steps)


def parrot(state, runtime):
    return runtime.context.reply(state, runtime.context.message(state).text.upper())


def idle(state):
    return {}


def broken(state):
    raise ValueError("oops")


def oldest(indexes, query):
    return [1, 10_000]


def last_message_only(record, window, budgets):
    return Cut(window.branch.length - 1, [])


async def first_words(desk, messages, earlier):
    return [Entry("low", [0], None, [f"Began with {messages[0].text[:9]}"])]
