"""The event streams that keep the pages up to date, and a turn's checkpoints."""

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, StreamingResponse

from ....record.threads import MAIN
from ..forms import Visited, VisitedHub, fragment
from ..live.chat_view import ChatView
from ..live.views import DownloadView, GraphView, LogsView, View, events_of, state_html

router = APIRouter(prefix="/ui")


@router.get("/feed/chat")
def chat(hub: VisitedHub, thread: str = MAIN, find: str = "") -> StreamingResponse:
    return _stream(ChatView(hub, thread, find))


@router.get("/feed/graph")
def graph(hub: VisitedHub, thread: str = MAIN) -> StreamingResponse:
    return _stream(GraphView(hub, thread))


@router.get("/feed/logs")
def logs(hub: VisitedHub, request: Request) -> StreamingResponse:
    return _stream(LogsView(hub, request.app.state.agents))


@router.get("/feed/downloads")
def downloads(hub: VisitedHub) -> StreamingResponse:
    return _stream(DownloadView(hub, MAIN))


@router.get("/checkpoints")
def checkpoints_of(agent: Visited, first: str, last: str) -> HTMLResponse:
    return fragment(
        "turn_checkpoints",
        first=first,
        last=last,
        steps=agent.inspection.checkpoints(first),
        closing=agent.inspection.state_after(last),
        state_html=state_html,
    )


def _stream(view: View) -> StreamingResponse:
    unbuffered = {"X-Accel-Buffering": "no"}  # For nginx.
    return StreamingResponse(events_of(view), media_type="text/event-stream", headers=unbuffered)
