"""How a self-made tool talks with the owner while it runs. It also runs the tool."""

from __future__ import annotations

import json
import os
import sys
import threading
from typing import Any, TextIO

__all__ = ["next_message", "send_message", "send_thinking", "spawn_subagent"]

_host: tuple[TextIO, TextIO] | None = None
_one_at_a_time = threading.Lock()


def send_message(text: str) -> None:
    """Send the owner a message now."""
    _ask("send_message", text=str(text))


def send_thinking(text: str) -> None:
    """Show this as the turn's reasoning."""
    _ask("send_thinking", text=str(text))


def next_message(timeout: float = 600) -> str | None:
    """The owner's next message in this thread, or None if it does not come in so many seconds."""
    return _ask("next_message", seconds=timeout)


def spawn_subagent(task: str, tier: str = "main", tools: list[str] | None = None) -> str:
    """Have a subagent do the task, and return its report."""
    return _ask("spawn_subagent", text=task, tier=tier, tools=tools)


def _ask(do: str, **arguments: Any) -> Any:
    if _host is None:
        raise RuntimeError("The bridge is open only while the model calls this script as a tool.")
    with _one_at_a_time:
        print(json.dumps({"do": do, **arguments}), file=_host[1], flush=True)
        answer = json.loads(_host[0].readline())
    if "error" in answer:
        raise RuntimeError(answer["error"])
    return answer["value"]


def run_tool(path: str, name: str) -> None:
    import runpy
    import traceback
    from collections.abc import Coroutine

    global _host
    # The standard streams carry the bridge, so what the script prints goes out with its errors.
    _host = (os.fdopen(os.dup(0), encoding="utf-8"), os.fdopen(os.dup(1), "w", encoding="utf-8"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    arguments = json.loads(_host[0].readline())
    sys.path.append(path.rpartition("/")[0])
    try:
        script = runpy.run_path(path, {each: globals()[each] for each in __all__})
        result = script[name](**arguments)
        if isinstance(result, Coroutine):
            import asyncio

            result = asyncio.run(result)
    except Exception as error:  # noqa: BLE001 - the model is shown its own script's part
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != path:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)
    if result is not None:
        is_text = isinstance(result, str)
        print(result if is_text else json.dumps(result, ensure_ascii=False, default=str))
