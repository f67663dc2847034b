"""Talk's routes: sending messages and commands, and reading what was said."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any

from fastapi import APIRouter, Form, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse

from ....agent import MAIN, Agent, Attachment, Incoming, Preview, Terms
from ....agent.messaging.commands import YesNoQuestion, parse_command, run_command
from ....agent.messaging.outbox import Outbox
from ....config.errors import InputError
from ....config.limits import MESSAGE_CHARS
from ..forms import (
    CurrentAgent,
    CurrentHub,
    FormChoice,
    FormField,
    FormResult,
    KeptRows,
    as_typed,
    fragment,
    unused_name,
)
from ..live.chat_view import PAGE_MESSAGES, message_html
from ..live.hub import TurnHub
from ..markup import render
from .memories import erasure_review

router = APIRouter(prefix="/ui/chat")

WEB = Terms(channel="web", attended=True)
SENT_BYTES = 100_000_000
SENT_FILES = 10
_TOAST_CHARS = 100


@dataclass
class _PageChat:
    """The open page, as the slash commands see it."""

    agent: Agent
    thread: str
    outbox: Outbox
    terms: Terms = WEB
    is_group: bool = False
    brief: bool = False

    def move(self, thread: str) -> None:
        self.thread = self.agent.threads.ensure(thread).name


@router.post("/send")
async def send(hub: CurrentHub, request: Request, thread: str = MAIN, known: int = 0) -> FormResult:
    """`known` is the id of the thread that the page shows, which may just have been renamed."""
    if known:
        thread = await run_in_threadpool(hub.agent.threads.name_of, known) or thread
    if int(request.headers.get("content-length", SENT_BYTES + 1)) > SENT_BYTES:
        raise InputError(f"A message and its files hold at most {SENT_BYTES // 10**6} MB.")
    async with request.form(max_files=SENT_FILES, max_part_size=4 * MESSAGE_CHARS + 4) as form:
        files = [each for each in form.getlist("files") if not isinstance(each, str)]
        incoming = Incoming(
            as_typed(str(form.get("text", ""))),
            [Attachment(each.filename or "file", await each.read()) for each in files],
            terms=WEB,
            key=f"web:{form['key']}" if form.get("key") else None,
        )
    if command := parse_command(incoming.text):
        if files:
            raise InputError("A command takes no files. Send them in a message of their own.")
        chat = _PageChat(hub.agent, thread, request.app.state.agents.served.channels.outbox)
        return await run_in_threadpool(_run_command, hub, chat, *command, incoming.key)
    await run_in_threadpool(hub.submit, incoming, thread)
    return FormResult()


def _run_command(
    hub: TurnHub, chat: _PageChat, name: str, argument: str, key: str | None
) -> FormResult:
    chat.agent.threads.ensure(MAIN)  # A new home shows it before anything has made it.
    before = chat.thread
    answer = run_command(chat, name, argument)
    hub.changed()
    match answer:
        case Incoming():
            hub.submit(replace(answer, key=key), chat.thread)
            return FormResult()
        case Preview():
            return FormResult(sheet=erasure_review(answer))
        case YesNoQuestion(text, go_on):
            return FormResult(sheet=render("command", name=name, text=text, go_on=go_on))
    if chat.thread != before:
        return FormResult(answer, thread=chat.thread)
    if len(answer) <= _TOAST_CHARS and "\n" not in answer:
        return FormResult(answer)
    return FormResult(sheet=render("command", name=name, text=answer, go_on=""))


@router.post("/withdraw")
def withdraw(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.inbox.withdraw(id)
    return FormResult("The message is withdrawn.")


@router.post("/warm-up")
def warm_up(agent: CurrentAgent) -> FormResult:
    """Load what a turn needs, since the owner has begun to type."""
    agent.inspection.warm_up()
    return FormResult()


@router.post("/stop")
def stop(agent: CurrentAgent, thread: str = MAIN) -> FormResult:
    agent.runs.stop(thread)
    return FormResult()


@router.post("/cancel")
def cancel(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.runs.cancel(id)
    return FormResult("The task is cancelled.")


@router.get("/edit")
def offer_editing(agent: CurrentAgent, id: str) -> HTMLResponse:
    return fragment("edit", hit=agent.memory.why(id).memory)


@router.post("/retry")
def retry(
    hub: CurrentHub,
    id: FormField,
    text: FormField = "",
    fork: FormField = "",
    confirmed: FormField = "",
    thread: str = MAIN,
) -> FormResult:
    agent = hub.agent
    if fork:
        thread = agent.threads.fork(thread, unused_name(agent, f"{thread} fork"), id).name
    again = Incoming(as_typed(text), terms=WEB, replaces=id, confirmed=bool(confirmed or fork))
    hub.submit(again, thread)
    return FormResult(thread=thread)


@router.post("/answer")
def answer(
    agent: CurrentAgent, id: Annotated[int, Form()], decision: FormChoice, keep: KeptRows
) -> FormResult:
    agent.approvals.submit(id, decision, keep)
    return FormResult()


@router.post("/resolve")
def resolve(agent: CurrentAgent, key: FormField, accept: FormField = "") -> FormResult:
    return FormResult(agent.resolve(key, bool(accept)))


@router.get("/older")
def older(hub: CurrentHub, before: str, thread: str = MAIN) -> dict[str, Any]:
    hub.stamp()
    messages = hub.agent.threads.history(thread, PAGE_MESSAGES, before)
    html = "".join(message_html(hub, thread, each) for each in messages)
    return {"html": html, "more": len(messages) == PAGE_MESSAGES}


@router.get("/later")
def later(hub: CurrentHub, after: str, thread: str = MAIN) -> dict[str, Any]:
    hub.stamp()
    messages = hub.agent.threads.following(thread, after, PAGE_MESSAGES)
    html = "".join(message_html(hub, thread, each) for each in messages)
    return {"html": html, "more": len(messages) == PAGE_MESSAGES}


@router.get("/locate")
def locate(hub: CurrentHub, id: str, thread: str = MAIN) -> dict[str, str]:
    """A message and its thread. For any other memory, the first message that it came from."""
    hub.stamp()
    found = hub.agent.inspection.items([id])
    found += hub.agent.inspection.items(sorted(found[0].sources, key=int)) if found else []
    for hit in (each for each in found if each.kind == "message" and each.thread):
        # A fork shows the messages that it shares with the thread that holds them.
        for name in (thread, hit.thread or ""):
            with suppress(InputError):
                hub.agent.threads.following(name, hit.id, 0)
                html = message_html(hub, name, hub.agent.threads.message(hit.id))
                return {"thread": name, "id": hit.id, "html": html}
    raise InputError("That is in no conversation. It may have been erased, or answered again.")


@router.get("/text")
def text_of(agent: CurrentAgent, id: str) -> PlainTextResponse:
    return PlainTextResponse("".join(hit.text for hit in agent.inspection.items([id])))


@router.get("/result")
def result_of(agent: CurrentAgent, id: str) -> HTMLResponse:
    found = agent.inspection.items([id])
    return fragment("result", result=found[0].text if found else "It has been erased.")


@router.get("/image")
def image(agent: CurrentAgent, name: str) -> FileResponse:
    return FileResponse(agent.integrations.images.find(name))


@router.get("/file")
def file_of(agent: CurrentAgent, id: str, number: int) -> FileResponse:
    """A file that the agent sent, only to save or as a picture: it may have written HTML."""
    path = dict(enumerate(agent.threads.message(id).files)).get(number)
    # Code in the workspace could put a link to any file in a sent file's place.
    home = agent.home.root.resolve()
    if not (path and path.is_file() and path.is_relative_to(agent.home.root)) or (
        path.resolve() != home / path.relative_to(agent.home.root)
    ):
        raise InputError("That file is no longer there.")
    shown = "inline" if path.suffix in (".png", ".jpg") else "attachment"
    return FileResponse(path, filename=path.name, content_disposition_type=shown)
