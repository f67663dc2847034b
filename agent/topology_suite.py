"""What every topology must do. Run as a program, it checks the one that its arguments set up."""

import json
import re
import shutil
import sys
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from ..config.editing import update_settings
from ..config.errors import one_line
from ..config.paths import Home
from ..nodes.events import Failed, Finished, Text, ToolReturned
from .agent import Agent

REPLY = "Noted."
LOOK_UP = "Please look up"

_DIMENSIONS = 64


class StandIn(ThreadingHTTPServer):
    """It searches memory when asked to look something up, and otherwise says `REPLY`."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.prompts: list[str] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        self.prompts.append(json.dumps(request["messages"], ensure_ascii=False))
        last = request["messages"][-1]
        asked = re.search(rf"{LOOK_UP} (\w+)", str(last["content"]).partition("<context>")[0])
        if not (asked and last["role"] == "user" and request.get("tools")):
            return {"role": "assistant", "content": REPLY}
        search = {"name": "memory_recall", "arguments": json.dumps({"query": asked[1]})}
        call = {"index": 0, "id": f"call_{len(self.prompts)}", "function": search}
        return {"role": "assistant", "tool_calls": [call]}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        assert isinstance(self.server, StandIn)
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()
        if "input" in request:
            vectors = enumerate(map(_vector, request["input"]))
            data = [{"index": index, "embedding": vector} for index, vector in vectors]
            self.wfile.write(json.dumps({"data": data}).encode())
            return
        message = self.server.answer(request)
        choice = {"index": 0, "delta": message, "message": message, "finish_reason": "stop"}
        body = json.dumps({"id": "stand-in", "choices": [choice]})
        events = f"data: {body}\n\ndata: [DONE]\n\n"
        self.wfile.write((events if request.get("stream") else body).encode())


def _vector(text: str) -> list[float]:
    vector = [0.01] * _DIMENSIONS
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(word.encode()) % _DIMENSIONS] += 1
    return vector


def _expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise AssertionError(otherwise)


def a_turn_streams_and_stores_its_reply(agent: Agent, model: StandIn) -> None:
    *events, last = agent.stream("Hello", "first")
    if isinstance(last, Failed):
        raise last.error
    assert isinstance(last, Finished)
    _expect(REPLY in last.reply.text, "the model's answer is not in the reply")
    _expect(any(isinstance(each, Text) for each in events), "no text was streamed")
    stored = [each.text for each in agent.threads.history("first")]
    _expect(stored == ["Hello", last.reply.text], f"the thread holds {stored}")


def the_model_sees_the_thread_so_far(agent: Agent, model: StandIn) -> None:
    agent.ask("My kayak is orange", "history")
    agent.ask("And?", "history")
    _expect("My kayak is orange" in model.prompts[-1], "the last message is not in the prompt")


def tools_run_and_find_what_another_thread_heard(agent: Agent, model: StandIn) -> None:
    agent.ask("My locker code is 4417", "gym")
    events = list(agent.stream(f"{LOOK_UP} locker", "tools"))
    _expect(any(isinstance(each, ToolReturned) for each in events), "the tool did not run")
    _expect("4417" in model.prompts[-1], "the memory did not reach the model")


def a_fork_has_its_own_future(agent: Agent, model: StandIn) -> None:
    first = agent.ask("One", "trunk")
    agent.ask("Two", "trunk")
    agent.threads.fork("trunk", "twig", at=first.message_id)
    agent.ask("Other", "twig")
    said = [each.text for each in agent.threads.history("twig") if each.role == "user"]
    _expect(said == ["One", "Other"], f"the fork holds {said}")


def a_retried_branch_leaves_the_prompt(agent: Agent, model: StandIn) -> None:
    agent.ask("I keep a parrot", "retry")
    agent.retry("I keep a cat", "retry")
    _expect("parrot" not in model.prompts[-1], "the replaced message is in the prompt")


def what_is_forgotten_stays_gone(agent: Agent, model: StandIn) -> None:
    agent.ask("The safe opens with zanzibar", "erasure")
    agent.forget(agent.preview_forgetting(matching="zanzibar"))
    agent.ask("What opens the safe?", "erasure")
    _expect("zanzibar" not in model.prompts[-1], "the erased text is in the prompt")
    files = (path for path in agent.home.root.rglob("*") if path.is_file())
    kept = [path.name for path in files if b"zanzibar" in path.read_bytes()]
    _expect(not kept, f"the erased text is in {kept}")


CHECKS: tuple[Callable[[Agent, StandIn], None], ...] = (
    a_turn_streams_and_stores_its_reply,
    the_model_sees_the_thread_so_far,
    tools_run_and_find_what_another_thread_heard,
    a_fork_has_its_own_future,
    a_retried_branch_leaves_the_prompt,
    what_is_forgotten_stays_gone,
)


def run_checks(plugins: Path, settings: Mapping[str, str]) -> Iterator[tuple[str, str | None]]:
    """Each check's name, and what went wrong if anything did."""
    with tempfile.TemporaryDirectory() as scratch, StandIn() as model:
        home = Home(Path(scratch))
        shutil.copytree(plugins, home.plugins)
        served = {"model.name": "stand-in", "model.base_url": model.url, "timezone": "UTC"}
        served |= {"recall.embedder_url": model.url, "recall.effort": "fast"}
        update_settings(home, {**served, "model.context_tokens": 64_000, **settings})
        with Agent(home, background=False) as agent:
            for check in CHECKS:
                try:
                    problem = check(agent, model)
                except Exception as error:  # noqa: BLE001 - it is the result
                    problem = one_line(error)
                yield check.__name__.replace("_", " "), problem
        model.shutdown()


def main() -> None:
    failed = 0
    for name, problem in run_checks(Path(sys.argv[1]), json.loads(sys.argv[2])):
        print(f"FAILED {name}: {problem}" if problem else f"passed {name}", flush=True)
        failed += bool(problem)
    sys.exit(failed)


if __name__ == "__main__":
    main()
