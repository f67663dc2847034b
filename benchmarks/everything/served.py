"""The dashboard, Telegram, MCP and HTTP, all through one `everthread serve` for each home."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import httpx
import psutil
from bot_api import OWNER, TOKEN, BotApi
from helpers import eventually
from serving import feed

from everthread.config.editing import update_settings
from everthread.config.paths import Home

from ..dashboard import serve, started
from .measuring import Door, Visit

_QUIET_SECONDS, _QUIET_SHARE = 0.7, 0.04
_WORKERS_LOOK_SECONDS = 2.2

Actions = dict[str, Callable[[], Any]]


class Served:
    def __init__(
        self, visit: Visit, process: psutil.Process, client: httpx.Client, telegram: BotApi
    ) -> None:
        self._visit, self._process, self._client, self._telegram = visit, process, client, telegram
        self._has_written = False

    def doors(self) -> dict[str, Door]:
        every = {"dashboard": self._dashboard, "Telegram": self._bot}
        every |= {"MCP": self._mcp, "HTTP": self._http}
        return {name: Door(made(), self.spent, self.settle) for name, made in every.items()}

    def spent(self) -> float:
        return sum(self._process.cpu_times()[:4])

    def megabytes(self) -> float:
        return self._process.memory_info().rss / 1e6

    def warm_up(self) -> None:
        """A process opens the vector index only once it has searched a few times."""
        eventually(lambda: self._telegram.called("getUpdates"), 300)
        for _ in range(4):
            self.complete()
        self.settle()

    def settle(self) -> None:
        time.sleep(_WORKERS_LOOK_SECONDS * self._has_written)
        self._has_written, before = False, -1.0
        while self.spent() - before > _QUIET_SECONDS * _QUIET_SHARE:
            before = self.spent()
            time.sleep(_QUIET_SECONDS)

    def complete(self, *, with_tools: bool = False) -> None:
        question, reply = self._visit.turn(with_tools=with_tools)
        body = {"model": "everthread", "messages": [{"role": "user", "content": question}]}
        assert reply in self._client.post("/v1/chat/completions", json=body).text

    def _fact(self) -> str:
        self._has_written = True
        return next(self._visit.facts)

    def _dashboard(self) -> Actions:
        """The requests that a browser makes. `benchmarks.views` times the opening of each view."""
        client = self._client

        def turn(*, with_tools: bool) -> None:
            question, reply = self._visit.turn(with_tools=with_tools)
            client.post("/ui/chat/send", data={"text": question})
            with feed(client, "chat") as until:
                until(lambda state: state.get("busy") is False and reply in str(state))
            assert not self._visit.model.script["chat"], reply

        return {
            "why": lambda: client.get("/ui/memory/why", params={"id": self._visit.ids["fact"]}),
            "turn": partial(turn, with_tools=False),
            "turn with a tool": partial(turn, with_tools=True),
            "remember": lambda: client.post("/ui/memory/remember", data={"text": self._fact()}),
        }

    def _bot(self) -> Actions:
        visit, telegram = self._visit, self._telegram

        def command(text: str) -> None:
            known = len(telegram.sent)
            telegram.write(text)
            eventually(lambda: len(telegram.sent) > known)

        def turn(*, with_tools: bool) -> None:
            question, reply = visit.turn(with_tools=with_tools)
            telegram.write(question)
            telegram.shown(reply)

        return {
            "/recall": lambda: command(f"/recall {next(visit.questions)}"),
            "/why": partial(command, f"/why {visit.ids['fact']}"),
            "/threads": partial(command, "/threads"),
            "/jobs": partial(command, "/jobs"),
            "turn": partial(turn, with_tools=False),
            "turn with a tool": partial(turn, with_tools=True),
        }

    def _mcp(self) -> Actions:
        def call(tool: str, **arguments: str) -> None:
            body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
            body["params"] = {"name": tool, "arguments": arguments}
            accepted = {"Accept": "application/json, text/event-stream"}
            result = self._client.post("/mcp", json=body, headers=accepted).json()["result"]
            assert not result.get("isError"), result

        return {
            "recall": lambda: call("recall", query=next(self._visit.questions)),
            "why": partial(call, "why", id=self._visit.ids["fact"]),
            "shelf_index": partial(call, "shelf_index"),
            "shelf_search": lambda: call("shelf_search", query=next(self._visit.questions)),
            "remember": lambda: call("remember", text=self._fact()),
        }

    def _http(self) -> Actions:
        def note() -> None:
            self._client.post("/events", json={"text": self._fact()})

        return {
            "turn": self.complete,
            "turn with a tool": partial(self.complete, with_tools=True),
            "a note to /events": note,
        }


@contextmanager
def serving(visit: Visit) -> Iterator[Served]:
    telegram = BotApi()
    bot = {"telegram.token": TOKEN, "telegram.api_url": telegram.url}
    update_settings(Home(visit.home), bot | {"telegram.owner_ids": [OWNER]})
    try:
        with started(serve(visit.home)) as (link, process):
            address, _, token = link.partition("/?token=")
            client = httpx.Client(
                base_url=address,
                headers={"Authorization": f"Bearer {token}"},
                timeout=300,
                trust_env=False,
                event_hooks={"response": [httpx.Response.raise_for_status]},
            )
            with closing(client):
                yield Served(visit, process, client, telegram)
    finally:
        telegram.stop()
