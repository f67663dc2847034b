"""The event streams that keep the chat, the graph and the logs up to date."""

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import StreamingResponse

from ...agent import Agent
from ...record.threads import MAIN
from ..live.chat_view import ChatView
from ..live.download_view import DownloadView
from ..live.feed import View, events_of
from ..live.graph_view import GraphView
from ..live.logs_view import LogsView
from ..visiting import VisitedHub

router = APIRouter(prefix="/ui/feed")


def add(app: FastAPI, agent: Agent) -> None:
    app.include_router(router)


@router.get("/chat")
def chat(hub: VisitedHub, thread: str = MAIN, find: str = "") -> StreamingResponse:
    return _stream(ChatView(hub, thread, find))


@router.get("/graph")
def graph(hub: VisitedHub, thread: str = MAIN) -> StreamingResponse:
    return _stream(GraphView(hub, thread))


@router.get("/logs")
def logs(hub: VisitedHub, request: Request) -> StreamingResponse:
    return _stream(LogsView(hub, request.app.state.agents))


@router.get("/downloads")
def downloads(hub: VisitedHub) -> StreamingResponse:
    return _stream(DownloadView(hub, MAIN))


def _stream(view: View) -> StreamingResponse:
    unbuffered = {"X-Accel-Buffering": "no"}  # For nginx.
    return StreamingResponse(events_of(view), media_type="text/event-stream", headers=unbuffered)
