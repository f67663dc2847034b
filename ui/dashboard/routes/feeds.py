"""The event streams that keep the pages up to date, and a turn's checkpoints."""

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, StreamingResponse

from ....agent import MAIN
from ..forms import CurrentAgent, CurrentHub, fragment
from ..live.chat_view import ChatView
from ..live.views import DownloadView, GraphView, LiveView, LogsView, events_of, state_html

router = APIRouter(prefix="/ui")


@router.get("/feed/chat")
def chat(hub: CurrentHub, thread: str = MAIN, find: str = "") -> StreamingResponse:
    return _stream(ChatView(hub, thread, find))


@router.get("/feed/graph")
def graph(hub: CurrentHub, thread: str = MAIN) -> StreamingResponse:
    return _stream(GraphView(hub, thread))


@router.get("/feed/logs")
def logs(hub: CurrentHub, request: Request) -> StreamingResponse:
    return _stream(LogsView(hub, request.app.state.agents))


@router.get("/feed/downloads")
def downloads(hub: CurrentHub) -> StreamingResponse:
    return _stream(DownloadView(hub, MAIN))


@router.get("/checkpoints")
def checkpoints_of(agent: CurrentAgent, first: str, last: str) -> HTMLResponse:
    return fragment(
        "turn_checkpoints",
        first=first,
        last=last,
        steps=agent.inspection.checkpoints(first),
        closing=agent.inspection.state_after(last),
        state_html=state_html,
    )


def _stream(view: LiveView) -> StreamingResponse:
    unbuffered = {"X-Accel-Buffering": "no"}  # For nginx.
    return StreamingResponse(events_of(view), media_type="text/event-stream", headers=unbuffered)
