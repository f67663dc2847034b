"""Fits the stored, neutral history to the model that is about to read it."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass

from .chat import Request, Wire, without_reasoning, without_signatures


@dataclass(frozen=True)
class Replay:
    messages: list[Wire]
    prefix: str
    """A digest of the tools and messages, which signed reasoning may be bound to."""


def replay(request: Request, api: str, model: str, *, is_bound: bool) -> Replay:
    """The messages, with reasoning only where this model wrote it and will take it back.

    If reasoning `is_bound`, its signature covers all that came before. So it is left out once any
    of that has changed, as the clock does while a turn waits for approval.
    """
    messages: list[Wire] = []
    digest = hashlib.sha256(json.dumps(request.tools).encode() if is_bound else b"")
    seen, renamed = Counter[str](), dict[str, str]()
    for index, message in enumerate(request.messages):
        if message["role"] == "tool":
            call_id = message["tool_call_id"]
            message = {**message, "tool_call_id": renamed.get(call_id, call_id)}
        elif "model" in message:
            renamed = {}
            if (message.get("api", "chat"), message["model"]) != (api, model):
                message = without_reasoning(message)
                for call in message.get("tool_calls", ()):
                    seen[call["id"]] += 1
                    renamed[call["id"]] = call["id"] = _portable_id(call["id"], seen[call["id"]])
            elif is_bound and message.get("prefix") != digest.hexdigest():
                message = without_reasoning(message)
            elif index < request.stable_messages:
                message = without_signatures(message)
        messages.append(message)
        if is_bound:
            digest.update(json.dumps(message, sort_keys=True).encode())
    return Replay(messages, digest.hexdigest())


def _portable_id(call_id: str, occurrence: int) -> str:
    """Nine letters and digits, and unique in the request, which satisfies every provider."""
    return hashlib.sha256(f"{call_id} {occurrence}".encode()).hexdigest()[:9]
