"""The WebSockets that keep the pages up to date, and a turn's checkpoints."""

from fastapi import APIRouter, WebSocket
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse

from ....agent import MAIN
from ..forms import CurrentAgent, CurrentHub, fragment
from ..live.chat_view import ChatView
from ..live.views import FrameView, GraphView, LogsView, send_changes, state_html

router = APIRouter(prefix="/ui")


@router.websocket("/feed/page")
async def page(socket: WebSocket, hub: CurrentHub, seen: int = 0) -> None:
    await send_changes(socket, FrameView(hub, socket.app.state.boot, seen))


@router.websocket("/feed/chat")
async def chat(
    socket: WebSocket, hub: CurrentHub, thread: str = MAIN, find: str = "", known: int = 0
) -> None:
    await send_changes(socket, ChatView(hub, thread, find, known))


@router.websocket("/feed/graph")
async def graph(socket: WebSocket, hub: CurrentHub, thread: str = MAIN) -> None:
    await send_changes(socket, await run_in_threadpool(GraphView, hub, thread))


@router.websocket("/feed/logs")
async def logs(socket: WebSocket, hub: CurrentHub) -> None:
    await send_changes(socket, LogsView(hub, socket.app.state.agents))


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
