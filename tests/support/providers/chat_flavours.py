"""DeepSeek and OpenRouter: Chat Completions, each with its own way to hand reasoning back."""

import json
from itertools import pairwise

from providers.base import Fault, Model, parts_of, pieces
from providers.caching import digest
from providers.chat import ChatServer, Thinking, check_functions
from providers.messages import BAD_SIGNATURE, BOUND_ELSEWHERE, CALL_ID, marker_fault, marker_of


class DeepSeek(ChatServer):
    """It thinks unless told not to, and wants back all reasoning of a turn that used a tool."""

    routes = (
        ("GET", "(?:/v1)?/models", "list_models"),
        ("POST", "(?:/v1)?/chat/completions", "chat"),
    )
    catalogue = (
        Model("deepseek-v4-pro", context=1_000_000, vision=False),
        Model("deepseek-flash", context=1_000_000),
    )
    bad_key = (401, "Authentication Fails, Your api key is invalid", "invalid_request_error")
    overflow_code = "invalid_request_error"
    call_prefix = "call_00_"

    def unknown_model(self, name):
        return Fault(400, "Model Not Exist", "invalid_request_error")

    def listed(self, model):
        return {"id": model.name, "object": "model", "owned_by": "deepseek"}

    def check_chat(self, model, asked):
        messages = asked.body["messages"]
        check_functions([tool["function"] for tool in asked["tools"]])
        if asked.images and not model.vision:
            raise Fault(400, "Failed to deserialize the JSON body: unknown variant `image_url`")
        if any(message["role"] == "developer" for message in messages):
            raise Fault(400, "Failed to deserialize the JSON body: unknown variant `developer`")
        if not _deepseek_thinks(asked):
            return
        starts = [at for at, message in enumerate(messages) if message["role"] == "user"]
        for start, end in pairwise([*starts, len(messages)]):
            replies = [each for each in messages[start:end] if each["role"] == "assistant"]
            if any(each.get("tool_calls") for each in replies) and any(
                each.get("reasoning_content") is None for each in replies
            ):
                raise Fault(
                    400,
                    "The `reasoning_content` in the thinking mode must be passed back to the API.",
                    "invalid_request_error",
                )

    def thinking(self, thought, asked):
        if not _deepseek_thinks(asked):
            return Thinking()
        deltas = [{"content": None, "reasoning_content": piece} for piece in pieces(thought)]
        return Thinking(deltas, {"reasoning_content": thought})


def _deepseek_thinks(asked):
    return (asked.body.get("thinking") or {}).get("type") != "disabled"


class OpenRouter(ChatServer):
    """A router: Claude's rules hold for its `anthropic/` models. Its model list needs no key."""

    bases = (("chat", "/api/v1"),)
    routes = (
        ("GET", "/api/v1/models", "list_models"),
        ("GET", "/api/v1/key", "describe_key"),
        ("POST", "/api/v1/chat/completions", "chat"),
    )
    catalogue = (
        Model("anthropic/claude-sonnet-5.6", context=1_000_000),
        Model("anthropic/claude-haiku-5.5", context=1_000_000),
        Model("google/gemini-3.1-flash-image-preview", "image", 65_536, tools=False),
        Model("openai/gpt-6-luna", context=1_050_000, thinks=False),
        Model("gryphe/mythomax-l2-13b", context=4096, tools=False, vision=False, thinks=False),
    )
    bad_key = (401, "User not found.", None)
    overflow = (
        "This endpoint's maximum context length is {limit} tokens. However, you requested about "
        "{tokens} tokens. Please reduce the length of either one."
    )
    call_prefix = "toolu_"
    longest_reply = 128_000
    affordable_tokens = None  # a low balance: the longest reply that it would pay for

    def admit(self, call):
        if not call.path.endswith("/models"):
            super().admit(call)

    def describe_key(self, call):
        return {"data": {"label": "sk-or-v1-...", "limit": None, "usage": 0}}

    def error_body(self, fault, call):
        error = {"message": fault.message, "code": fault.status}
        if fault.code == "upstream":
            raw = {"type": "invalid_request_error", "message": fault.message}
            error["message"] = "Provider returned error"
            error["metadata"] = {
                "raw": json.dumps({"type": "error", "error": raw}),
                "provider_name": "Anthropic",
            }
        return {"error": error}

    def unknown_model(self, name):
        return Fault(400, f"{name} is not a valid model ID")

    def listed(self, model):
        parameters = ["max_tokens", "temperature"]
        if model.tools:
            parameters += ["tools", "tool_choice"]
        if model.thinks:
            parameters += ["reasoning", "include_reasoning"]
        return {
            "id": model.name,
            "name": model.name,
            "created": 1_790_000_000,
            "context_length": model.context,
            "architecture": {
                "input_modalities": ["text", "image"] if model.vision else ["text"],
                "output_modalities": ["image", "text"] if model.kind == "image" else ["text"],
            },
            "pricing": {"prompt": "0.000002", "completion": "0.00001"},
            "top_provider": {
                "context_length": model.context,
                "max_completion_tokens": min(self.longest_reply, model.context),
            },
            "supported_parameters": parameters,
            "expiration_date": model.ends,
        }

    def check_chat(self, model, asked):
        body = asked.body
        wanted = body.get("max_tokens") or body.get("max_completion_tokens") or self.longest_reply
        if self.affordable_tokens is not None and wanted > self.affordable_tokens:
            raise Fault(
                402,
                "This request requires more credits, or fewer max_tokens. You requested up to "
                f"{wanted} tokens, but can only afford {self.affordable_tokens}.",
            )
        if asked["tools"] and not model.tools:
            raise Fault(404, "No endpoints found that support tool use.")
        if asked.images and not model.vision:
            raise Fault(404, "No endpoints found that support image input")
        if model.name.startswith("anthropic/") and (message := self._claude_refuses(asked)):
            raise Fault(400, message, "upstream")

    def _claude_refuses(self, asked):
        markers = []
        for at, message in enumerate(asked.body["messages"]):
            for part in parts_of(message.get("content") or None):
                if part.get("text") == "":
                    return "messages: text content blocks must be non-empty"
                markers.append(marker_of(part))
            if any(not CALL_ID.fullmatch(call["id"]) for call in message.get("tool_calls") or ()):
                return f"messages.{at}: tool_use.id: String should match '{CALL_ID.pattern}'"
            for detail in message.get("reasoning_details") or ():
                signed = self.read_signature(detail.get("signature"))
                if not signed or signed[0] != digest(detail.get("text")):
                    return f"messages.{at}.content.0: {BAD_SIGNATURE}"
                if signed[1] != digest(asked["tools"], asked["messages"][:at]):
                    return f"messages.{at}.content.0: {BOUND_ELSEWHERE}"
        return marker_fault([*markers, marker_of(asked.body)])

    def lifetime_of(self, part, body):
        return marker_of(part)

    def bill_chat(self, model, blocks, body):
        if not model.name.startswith("anthropic/"):
            return super().bill_chat(model, blocks, body)
        blocks[-1].lifetime = blocks[-1].lifetime or marker_of(body)
        return self.cache.bill_as_anthropic(model.name, blocks, self.clock())

    def chat_usage(self, usage):
        return {**super().chat_usage(usage), "cost": usage.dollars}

    def thinking(self, thought, asked):
        if not thought:
            return Thinking()
        detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        signature = self.sign(digest(thought), digest(asked["tools"], asked["messages"]))
        deltas = [
            {"content": "", "reasoning": piece, "reasoning_details": [{**detail, "text": piece}]}
            for piece in pieces(thought)
        ]
        deltas.append({"content": "", "reasoning_details": [{**detail, "signature": signature}]})
        whole = {**detail, "text": thought, "signature": signature}
        return Thinking(deltas, {"reasoning": thought, "reasoning_details": [whole]})
