"""The Graph tab: the running topology, checkpoints and forks, the prompt, and recall."""

from collections import defaultdict

import gradio as gr

from ....agent import Agent, EverthreadError, Message
from ..markup import empty, render
from ..page import TabPage

TITLE, ORDER = "Graph", 25

_PAGE_MESSAGES = 40


def build(page: TabPage) -> None:
    with gr.Tabs():
        with gr.Tab("Turn"):
            page.widget("graph")
        with gr.Tab("Checkpoints"):
            _build_checkpoints(page)
        with gr.Tab("Prompt"):
            _build_prompt(page)
        with gr.Tab("Recall"):
            _build_recall(page)


def _history(agent: Agent, thread: str, before: str | None = None) -> list[Message]:
    exists = any(each.name == thread for each in agent.threads.all())
    return agent.threads.history(thread, _PAGE_MESSAGES, before) if exists else []


def _build_checkpoints(page: TabPage) -> None:
    def show(request: gr.Request, before: str | None = None) -> str:
        agent, thread = page.agent(request), page.thread(request)
        messages = _history(agent, thread, before)
        threads, forks = agent.threads.all(), defaultdict(list)
        for each in reversed(threads):
            forks[each.forked_from].append(each)
        turns: list[list[Message]] = []
        for message in messages:
            if message.role == "assistant" and turns and turns[-1][-1].role == "user":
                turns[-1].append(message)
            else:
                turns.append([message])
        return render(
            "checkpoints",
            thread=thread,
            turns=turns[::-1],
            older=messages[0].id if len(messages) == _PAGE_MESSAGES else None,
            roots=[each for each in forks[None] if each.name in forks or each.name == thread],
            forks=forks,
        )

    def show_older(event: gr.EventData, request: gr.Request) -> str:
        return show(request, event.before)

    page.view(show, press=show_older)


def _build_prompt(page: TabPage) -> None:
    def show(request: gr.Request, at: str | None = None) -> str:
        agent, thread = page.agent(request), page.thread(request)
        asked = [each for each in _history(agent, thread) if each.role == "user"]
        try:
            trace = agent.threads.trace(thread, at)
        except EverthreadError:
            trace = None
        chosen = trace.message_id if trace else at
        return render("prompt", trace=trace, asked=asked[:-9:-1], chosen=chosen)

    def show_other(event: gr.EventData, request: gr.Request) -> str:
        return show(request, event.at)

    page.view(show, press=show_other)


def _build_recall(page: TabPage) -> None:
    def show(query: str, request: gr.Request) -> str:
        agent = page.agent(request)
        if query.strip():
            ranked = agent.inspection.recall(query)
        else:
            asked = [each for each in _history(agent, page.thread(request)) if each.role == "user"]
            ranked = agent.inspection.recall_of_turn(asked[-1].id) if asked else []
            if not ranked:
                return empty("The last turn recalled nothing. Type a question to try recall.")
            query = asked[-1].text
        return render("recall", query=query, ranked=ranked, arms=agent.settings.recall.arms)

    with gr.Row(elem_classes="et-controls"):
        query = gr.Textbox(
            label="Question", placeholder="Leave it empty to see the last turn's", max_lines=1
        )
    query.submit(show, query, page.view(show, [query]))
