"""Anthropic: its Messages API, and its compatible layer, which caches nothing."""

import re

from providers.base import (
    Asked,
    Fault,
    Model,
    as_json,
    as_object,
    event,
    neutral,
    new_id,
    parts_of,
    pieces,
    text_in,
    unpaired,
)
from providers.caching import Block, digest
from providers.chat import ChatServer
from providers.sdk_types import Checker

CALL_ID = re.compile(r"[a-zA-Z0-9_-]+")
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
BAD_SIGNATURE = "Invalid `signature` in `thinking` block"
BOUND_ELSEWHERE = (
    f"{BAD_SIGNATURE}. The block is bound to a different conversation. Remove the block, or set "
    '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
)
BINDING_BETA = "thinking-binding-controls-2026-08-01"
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}


def marker_of(part):
    """The lifetime that a block's `cache_control` asks for, or None."""
    return marker.get("ttl", "5m") if (marker := part.get("cache_control")) else None


def marker_fault(lifetimes):
    lifetimes = list(filter(None, lifetimes))
    if len(lifetimes) > 4:
        return f"A maximum of 4 blocks with cache_control may be provided. Found {len(lifetimes)}."
    if "5m" in lifetimes and "1h" in lifetimes[lifetimes.index("5m") :]:
        return "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block."
    return None


def is_adaptive(model):
    """The newer models decide when to think, and take no budget, temperature or prefill."""
    return "-4-" not in model.name


def longest_reply(model):
    return 128_000 if is_adaptive(model) else 64_000


class Anthropic(ChatServer):
    bases = (("messages", ""), ("chat", "/v1"))
    routes = (
        ("GET", "/v1/models", "list_models"),
        ("GET", "/v1/models/(.+)", "describe_model"),
        ("POST", "/v1/messages", "create_message"),
        ("POST", "/v1/chat/completions", "chat"),
    )
    catalogue = (
        Model("claude-sonnet-5-6", context=1_000_000),
        Model("claude-opus-5-6", context=1_000_000),
        Model("claude-haiku-5-5", context=1_000_000),
        Model("claude-sonnet-5-5", context=1_000_000),
        Model("claude-haiku-4-5-20251001", ends="2027-06-01"),  # the day is made up
        Model("claude-sonnet-4-5", ends="2026-11-30", retired=True),
    )
    bad_key = (401, "invalid x-api-key", None)
    overflow = "prompt is too long: {tokens} tokens > {limit} maximum"
    overflow_code = None
    call_prefix = "toolu_"
    workspace = None  # set for a key that must name its workspace
    page_size = 3  # far below the real one, so that a client has to turn pages

    def key_in(self, call):
        return call.headers.get("x-api-key") or super().key_in(call)

    def admit(self, call):
        super().admit(call)
        if self.workspace not in (None, call.headers.get("anthropic-workspace-id")):
            raise Fault(400, "anthropic-workspace-id is required for this API key")
        if not call.path.endswith("/chat/completions") and "anthropic-version" not in call.headers:
            raise Fault(400, "anthropic-version: header is required")

    def error_body(self, fault, call):
        if call.path.endswith("/chat/completions"):
            return super().error_body(fault, call)
        error = {"type": ERROR_TYPES.get(fault.status, "api_error"), "message": fault.message}
        return {"type": "error", "error": error, "request_id": new_id("req_")}

    def unknown_model(self, name):
        return Fault(404, f"model: {name}")

    def list_models(self, call):
        stages = call.query.get("lifecycle[]") or call.query.get("lifecycle")
        listed = [
            each
            for each in map(self.listed, self.models)
            if each["lifecycle"] in (stages or ("active", "deprecated"))
        ]
        names = [each["id"] for each in listed]
        start = names.index(call.query["after_id"][0]) + 1 if "after_id" in call.query else 0
        end = start + min(self.page_size, int(call.query.get("limit", [20])[0]))
        ids = names[start:end] or [None]
        more = {"has_more": end < len(listed), "first_id": ids[0], "last_id": ids[-1]}
        return {"data": listed[start:end], **more}

    def describe_model(self, call, name):
        return self.listed(self.find(name))

    def listed(self, model):
        def can(is_supported=True, **more):
            return {"supported": is_supported, **more}

        new = is_adaptive(model)
        ends = model.ends and f"{model.ends}T00:00:00Z"
        thinking = {"adaptive": can(new), "between_tools": can(False)}
        thinking |= {"enabled": can(not new), "disabled": can(not new)}
        return {
            "type": "model",
            "id": model.name,
            "display_name": model.name,
            "line": model.name.split("-")[1],
            "created_at": "2026-10-07T00:00:00Z",
            "lifecycle": "retired" if model.retired else "deprecated" if ends else "active",
            "retires_at": ends,
            "max_input_tokens": model.context,
            "max_tokens": longest_reply(model),
            "capabilities": {
                **dict.fromkeys(("batch", "citations", "code_execution", "pdf_input"), can()),
                "async_tools": can(False),
                "context_management": can(),
                "effort": can(new, **dict.fromkeys(("low", "medium", "high", "max"), can(new))),
                "image_input": can(model.vision),
                "server_tools": can(code_execution=can(), web_search=can()),
                "structured_outputs": can(),
                "thinking": can(types=thinking),
            },
        }

    def create_message(self, call):
        body = call.body
        _check_shape(call)
        model = self.find(body["model"])
        _check_settings(model, body)
        _check_content(model, body)
        asked = _asked(call)
        match unpaired(asked["messages"]):
            case "call", id_:
                message = "`tool_use` ids were found without `tool_result` blocks immediately after"
                raise Fault(400, f"messages: {message}: {id_}.")
            case "result", id_:
                message = "unexpected `tool_use_id` found in `tool_result` blocks"
                raise Fault(400, f"messages: {message}: {id_}.")
        prefix, previous = self._check_thinking(body)
        blocks = _blocks(body)
        if message := marker_fault(block.lifetime for block in blocks):
            raise Fault(400, message)
        self.check_length(model, blocks)
        say = self.reply_to(
            asked, lambda: self.cache.bill_as_anthropic(model.name, blocks, self.clock())
        )
        content = []
        config = body.get("thinking") or {"type": "adaptive" if is_adaptive(model) else "disabled"}
        if config["type"] != "disabled" and (thought := self.thought_in(say, model)):
            shown = "" if config.get("display") == "omitted" else thought
            signature = self.sign(digest(shown), prefix, previous)
            content.append({"type": "thinking", "thinking": shown, "signature": signature})
        if say.text:
            content.append({"type": "text", "text": say.text})
        content += [
            {"type": "tool_use", "id": new_id("toolu_"), "name": name, "input": arguments}
            for name, arguments in say.calls
        ]
        message = _message(asked, say, content)
        if body.get("stream"):
            return _stream(message, say)
        for block in content:
            if "input" in block:
                block["input"] = as_object(block["input"])
        return message

    def _check_thinking(self, body):
        """Verifies each thinking block, and returns what the next one is bound to.

        That is everything before it but the thinking, and the thinking block just before it. So
        the oldest blocks may be left out, and none in the middle.
        """
        binding = (body.get("thinking") or {}).get("block_binding") or {}
        drops = binding.get("prefix_mismatch_behavior") == "drop_block"
        tools = [Block.of("tool", tool).identity for tool in body.get("tools", ())]
        prefix, previous = digest(sorted(tools), text_in(body.get("system"))), None
        for at, message in enumerate(body["messages"]):
            for place, part in enumerate(parts_of(message["content"])):
                if part["type"] != "thinking":
                    plain = {name: part[name] for name in part if name != "cache_control"}
                    prefix = digest(prefix, message["role"], plain)
                    continue
                signed = self.read_signature(part["signature"])
                if not signed or signed[0] != digest(part["thinking"]):
                    raise Fault(400, f"messages.{at}.content.{place}: {BAD_SIGNATURE}")
                if signed[1] == prefix and previous in (None, signed[2]):
                    previous = digest(part["signature"])
                elif not drops:
                    raise Fault(400, f"messages.{at}.content.{place}: {BOUND_ELSEWHERE}")
        return prefix, previous


def _check_shape(call):
    if "anthropic-beta" in call.headers:
        from anthropic.types.beta import message_create_params as sdk
    else:
        from anthropic.types import message_create_params as sdk

    shape = sdk.MessageCreateParamsNonStreaming
    if call.body.get("stream"):
        shape = sdk.MessageCreateParamsStreaming
    # The SDK has dropped the sampling settings, which older models still take.
    body = {name: value for name, value in call.body.items() if name != "temperature"}
    if mismatch := Checker().mismatch(body, shape):
        wording = {
            "unknown": "Extra inputs are not permitted",
            "missing": "Field required",
            "invalid": "Input is not valid",
        }
        raise Fault(400, f"{mismatch.where}: {wording[mismatch.kind]}")
    is_bound = "block_binding" in body.get("thinking", {})
    if is_bound and BINDING_BETA not in call.headers["anthropic-beta"]:
        raise Fault(400, "thinking.block_binding: Extra inputs are not permitted")


def _check_settings(model, body):
    thinking, new = body.get("thinking", {}), is_adaptive(model)
    if body["max_tokens"] > longest_reply(model):
        raise Fault(400, f"max_tokens: {body['max_tokens']} > {longest_reply(model)}, the maximum")
    if thinking and thinking["type"] not in (["adaptive"] if new else ["enabled", "disabled"]):
        raise Fault(400, f'"thinking.type.{thinking["type"]}" is not supported for this model.')
    if "budget_tokens" in thinking and not 1024 <= thinking["budget_tokens"] < body["max_tokens"]:
        raise Fault(400, "`thinking.budget_tokens` must be from 1024 to below `max_tokens`.")
    if not new and body.get("output_config", {}).get("effort"):
        raise Fault(400, "This model does not support the effort parameter.")
    if new and body.get("temperature", 1) != 1:
        raise Fault(400, "`temperature` is deprecated for this model.")
    if new and body.get("tool_choice", {}).get("type") in ("any", "tool"):
        raise Fault(400, 'tool_choice: type "tool" and "any" are not supported for this model.')
    names = [tool["name"] for tool in body.get("tools", ())]
    if len(set(names)) < len(names):
        raise Fault(400, "tools: Tool names must be unique.")
    for at, tool in enumerate(body.get("tools", ())):
        schema = tool.get("input_schema", {"type": "object"})
        if not TOOL_NAME.fullmatch(tool["name"]):
            raise Fault(400, f"tools.{at}.custom.name: String should match '{TOOL_NAME.pattern}'")
        if schema.get("type") != "object":
            raise Fault(400, f"tools.{at}.custom.input_schema.type: Field required")
        if schema.keys() & {"oneOf", "allOf", "anyOf"}:
            message = "input_schema does not support oneOf, allOf, or anyOf at the top level"
            raise Fault(400, f"tools.{at}.custom.input_schema: {message}")


def _check_content(model, body):
    messages, ids = body["messages"], set()
    if not messages:
        raise Fault(400, "messages: at least one message is required")
    if messages[0]["role"] == "system":
        raise Fault(400, "messages.0: use the top-level `system` parameter for the first prompt")
    if messages[-1]["role"] == "assistant" and is_adaptive(model):
        raise Fault(400, "This model does not support assistant message prefill.")
    if any(not part["text"].strip() for part in parts_of(body.get("system") or None)):
        raise Fault(400, "system: text content blocks must be non-empty")
    for at, message in enumerate(messages):
        # A system message may do nothing but change the effort.
        if not (message["content"] or message.get("output_config")):
            raise Fault(400, f"messages.{at}: all messages must have non-empty content")
        for part in parts_of(message["content"]):
            inner = parts_of(part.get("content") or None)
            if any(each["type"] == "text" and not each["text"].strip() for each in [part, *inner]):
                raise Fault(400, f"messages.{at}: text content blocks must be non-empty")
            if any(map(marker_of, inner)):
                raise Fault(400, f"messages.{at}: put cache_control on the `tool_result` itself")
            if part["type"] != "tool_use":
                continue
            if not CALL_ID.fullmatch(part["id"]):
                raise Fault(400, f"messages.{at}: tool_use.id should match '{CALL_ID.pattern}'")
            if part["id"] in ids:
                raise Fault(400, f"messages.{at}: `tool_use` ids must be unique")
            ids.add(part["id"])


def _asked(call):
    body, images = call.body, []
    messages = [neutral("system", text_in(body["system"]))] if body.get("system") else []
    for message in body["messages"]:
        said, calls = [], []
        for part in parts_of(message["content"]):
            inner = parts_of(part.get("content"))
            sources = [each["source"] for each in [part, *inner] if each["type"] == "image"]
            images += [
                each.get("url") or f"data:{each['media_type']};base64,{each['data']}"
                for each in sources
            ]
            if part["type"] == "tool_use":
                calls.append((part["id"], part["name"], part["input"]))
            elif part["type"] != "tool_result":
                said.append(part)
            elif said:
                raise Fault(400, "messages: `tool_result` blocks must come first in their message")
            else:
                messages.append(neutral("tool", text_in(inner), answers=part["tool_use_id"]))
        if said or calls:
            messages.append(neutral(message["role"], text_in(said), calls))
    tools = [
        {
            "name": tool["name"],
            "description": tool.get("description", ""),
            "parameters": tool.get("input_schema"),
        }
        for tool in body.get("tools", ())
    ]
    return Asked("messages", call, body["model"], messages, tools, images)


def _blocks(body):
    """In the cache's order. A change of thinking, effort or tool choice costs the messages."""
    blocks = [Block.of("tool", tool, marker_of(tool)) for tool in body.get("tools", ())]
    blocks += [Block.of("system", part, marker_of(part)) for part in parts_of(body.get("system"))]
    settings = digest([body.get(name) for name in ("thinking", "output_config", "tool_choice")])
    for message in body["messages"]:
        role = settings + message["role"]
        blocks += [Block.of(role, part, marker_of(part)) for part in parts_of(message["content"])]
    blocks[-1].lifetime = blocks[-1].lifetime or marker_of(body)
    return blocks


def _message(asked, say, content):
    usage = asked.usage
    return {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": asked.model,
        "content": content,
        "stop_reason": STOP_REASONS.get(say.finish, "tool_use" if say.calls else "end_turn"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.fresh,
            "cache_read_input_tokens": usage.read,
            "cache_creation_input_tokens": sum(usage.written.values()),
            "cache_creation": {
                f"ephemeral_{lifetime}_input_tokens": usage.written.get(lifetime, 0)
                for lifetime in ("5m", "1h")
            },
            "output_tokens": usage.output,
        },
    }


def _stream(message, say):
    def step(name, **more):
        return event({"type": name, **more}, name)

    usage = message["usage"]
    begun = {**message, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    yield step("message_start", message=begun)
    yield step("ping")
    for index, block in enumerate(message["content"]):
        empty, deltas = _in_pieces(block)
        yield step("content_block_start", index=index, content_block={**block, **empty})
        yield from (step("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield step("content_block_stop", index=index)
    yield say.hold
    if say.finish:
        # The split by lifetime comes only at the start.
        totals = {name: count for name, count in usage.items() if name != "cache_creation"}
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield step("message_delta", delta=ending, usage=totals)
        yield step("message_stop")


def _in_pieces(block):
    """A block's fields when it starts, and the deltas that fill them."""
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": p} for p in pieces(block["text"])]
    if block["type"] == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": p} for p in pieces(block["thinking"])]
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
        return {"thinking": "", "signature": ""}, deltas
    fragments = ["", *pieces(as_json(block["input"] or ""))]
    return {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in fragments]
