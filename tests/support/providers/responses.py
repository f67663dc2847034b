"""OpenAI: its Responses API, and its own rules for Chat Completions."""

from providers.base import (
    Asked,
    Fault,
    Model,
    as_json,
    event,
    neutral,
    new_id,
    parts_of,
    pieces,
    text_in,
    unpaired,
)
from providers.caching import Block
from providers.chat import ChatServer, check_functions, openai_mismatch, without_message_extras
from providers.sdk_types import Checker

# The SDK's types require these, and the service does not.
OPTIONAL = frozenset(
    {
        "FunctionToolParam.strict",
        "FunctionToolParam.parameters",
        "ResponseInputImageParam.detail",
        "ResponseOutputMessageParam.id",
        "ResponseOutputMessageParam.status",
        "ResponseOutputMessageParam.type",
        "ResponseOutputTextParam.annotations",
        "ResponseReasoningItemParam.id",
    }
)
ID_PREFIXES = {"message": "msg", "function_call": "fc", "reasoning": "rs"}


def is_current(model):
    """GPT-5.6 and later cache at breakpoints, and take tools in Chat only without reasoning."""
    return model.name.startswith(("gpt-5.6", "gpt-6"))


class OpenAI(ChatServer):
    bases = (("responses", "/v1"), ("chat", "/v1"))
    routes = (
        *ChatServer.routes,
        ("GET", "/v1/models/(.+)", "describe_model"),
        ("POST", "/v1/responses", "respond"),
    )
    catalogue = (
        Model("gpt-6.2-sol", context=922_000),
        Model("gpt-6.3-astra", context=922_000),
        Model("gpt-6-luna", context=922_000),
        Model("gpt-5.6-terra", context=922_000),
        Model("gpt-5.5-pro", context=922_000, responses_only=True),
        Model("gpt-5.4-mini", context=272_000),
        Model("gpt-4o-mini", context=128_000, thinks=False, ends="2027-01-14"),
        Model("gpt-5-mini", ends="2026-12-11", retired=True),
        Model("text-embedding-3-small", "embedding", 8192),
        Model("whisper-1", "audio", ends="2027-02-26"),
        Model("gpt-transcribe", "audio"),
        Model("gpt-4o-mini-tts", "audio"),
        Model("gpt-image-2.6-flare", "image"),
        Model("gpt-image-1", "image", ends="2026-10-23", retired=True),
    )
    checker = Checker(allows_null=True, optional=OPTIONAL)
    bad_key = (401, "Incorrect API key provided.", "invalid_api_key")

    def __init__(self, keep_requests=True):
        super().__init__(keep_requests)
        self.stored = set()  # ids of the items that were not made with store=false

    def error_body(self, fault, call):
        body = super().error_body(fault, call)
        if "x-codex-primary-used-percent" in fault.headers:
            body["error"].update(type="usage_limit_reached")
        elif fault.status == 429 and "quota" in fault.message:
            body["error"].update(type="insufficient_quota", code="insufficient_quota")
        elif fault.status == 429:
            body["error"].update(type="tokens", code="rate_limit_exceeded")
        return body

    def list_models(self, call):
        """In no useful order, and with no word on what a model is for or how much it reads."""
        listing = super().list_models(call)
        return {**listing, "data": listing["data"][::-1]}

    def listed(self, model):
        return {**super().listed(model), "shutdown_date": model.ends}

    def describe_model(self, call, name):
        return self.listed(self.find(name))

    def standard_part(self, body):
        """Chat Completions ignores unknown fields of a message, though not those of its parts."""
        return without_message_extras(body)

    def check_chat(self, model, asked):
        body = asked.body
        if model.responses_only:
            message = "This model is only supported in v1/responses and not in v1/chat/completions."
            raise Fault(404, message)
        if asked["tools"] and is_current(model) and body.get("reasoning_effort") != "none":
            raise Fault(
                400,
                f"Function tools with reasoning_effort are not supported for {model.name} in "
                "/v1/chat/completions. To use function tools, use /v1/responses or set "
                "reasoning_effort to 'none'.",
            )
        if model.thinks and "max_tokens" in body:
            raise _unsupported("max_tokens", " Use 'max_completion_tokens' instead.")
        _check_shared(model, asked, body.get("reasoning_effort"), longest_id=40)

    def lifetime_of(self, part, body):
        if not (marker := part.get("prompt_cache_breakpoint")):
            return None
        return marker.get("ttl") or (body.get("prompt_cache_options") or {}).get("ttl", "30m")

    def bill_chat(self, model, blocks, body):
        """Older models' automatic caching is not modelled."""
        if not is_current(model):
            return super().bill_chat(model, blocks, body)
        options = body.get("prompt_cache_options") or {}
        return self.cache.bill_as_openai(model.name, blocks, self.clock(), options)

    def respond(self, call):
        from openai.types.responses import response_create_params as sdk

        body = call.body
        shape = sdk.ResponseCreateParamsNonStreaming
        if body.get("stream"):
            shape = sdk.ResponseCreateParamsStreaming
        if mismatch := self.checker.mismatch(_without_codex_extras(body), shape):
            raise openai_mismatch(mismatch)
        model = self.find(body.get("model"))
        if model.kind != "chat":
            raise Fault(400, f"The model '{model.name}' is not supported with the Responses API.")
        if (body.get("max_output_tokens") or 16) < 16:
            raise Fault(400, "Invalid 'max_output_tokens': expected a value >= 16.")
        items = _items_of(body)
        self._check_items(items, body)
        asked = _asked(call, items)
        effort = (body.get("reasoning") or {}).get("effort")
        _check_shared(model, asked, effort, longest_id=64)
        match unpaired(asked["messages"]):
            case "call", id_:
                raise Fault(400, f"No tool output found for function call {id_}.")
            case "result", id_:
                raise Fault(400, f"No tool call found for function call output with call_id {id_}.")
        blocks = self._input_blocks(body, items)
        self.check_length(model, blocks)
        say = self.reply_to(asked, lambda: self.bill_chat(model, blocks, body))
        thought = "" if effort == "none" else self.thought_in(say, model)
        response = _response(asked, say, self._output(say, thought, body))
        return _stream(response, say) if body.get("stream") else response

    def _check_items(self, items, body):
        for at, item in enumerate(items):
            kind, id_ = item["type"], item.get("id")
            if id_ and not id_.startswith(prefix := ID_PREFIXES.get(kind, "")):
                message = f"Invalid 'input[{at}].id': expected an ID that begins with '{prefix}'."
                raise Fault(400, message, "invalid_value")
            if id_ and id_ in [each.get("id") for each in items[:at]]:
                raise Fault(400, f"Duplicate item found with id {id_}.")
            if item.get("role") == "assistant" and any(
                part["type"] == "input_text" for part in parts_of(item["content"])
            ):
                raise Fault(
                    400,
                    "Invalid value: 'input_text'. Supported values are: 'output_text' and "
                    "'refusal'.",
                    "invalid_value",
                )
            if kind == "reasoning":
                self._check_reasoning(item, items[at + 1 : at + 2], body)

    def _check_reasoning(self, item, following, body):
        id_ = item.get("id")
        if sealed := item.get("encrypted_content"):
            signed = self.read_signature(sealed)
            if not signed or id_ not in (None, signed[0]):
                message = f"The encrypted content for item {id_} could not be verified."
                raise Fault(400, message, "invalid_encrypted_content")
        elif body.get("store") is False or id_ not in self.stored:
            raise Fault(
                404,
                f"Item with id '{id_}' not found. Items are not persisted when `store` is set to "
                "false. Try again with `store` set to true, or remove this item from your input.",
            )
        if not following or following[0].get("role", "assistant") != "assistant":
            raise Fault(
                400,
                f"Item '{id_}' of type 'reasoning' was provided without its required following "
                "item.",
            )

    def _input_blocks(self, body, items):
        blocks = [Block.of("tool", tool) for tool in body.get("tools") or ()]
        blocks.append(Block(as_json(body.get("reasoning") or {}), 0))  # it is part of the prefix
        for item in items:
            role = item.get("role", item["type"])
            parts = parts_of(item.get("content") if "role" in item else item.get("output"))
            for part in parts or [item]:
                blocks.append(Block.of(role, part, self.lifetime_of(part, body)))
        return blocks

    def _output(self, say, thought, body):
        output = []
        if thought:
            id_ = new_id("rs_")
            summary = []
            if (body.get("reasoning") or {}).get("summary"):
                summary = [{"type": "summary_text", "text": thought}]
            sealed = self.sign(id_)
            output.append(
                {"type": "reasoning", "id": id_, "summary": summary, "encrypted_content": sealed}
            )
        if say.text or not say.calls:
            part = {"type": "output_text", "text": say.text, "annotations": []}
            message = {"type": "message", "id": new_id("msg_"), "role": "assistant"}
            output.append({**message, "status": "completed", "content": [part]})
        for name, arguments in say.calls:
            call = {"type": "function_call", "id": new_id("fc_"), "call_id": new_id("call_")}
            output.append(
                {**call, "name": name, "arguments": as_json(arguments), "status": "completed"}
            )
        if body.get("store") is not False:
            self.stored.update(item["id"] for item in output)
        return output


def _without_codex_extras(body):
    """OpenAI's own Codex sends these, though the SDK's types lack them."""
    if "client_metadata" not in body:
        return body
    items = [
        {name: each for name, each in item.items() if name != "id" and "internal" not in name}
        for item in body["input"]
    ]
    return {name: body[name] for name in body if name != "client_metadata"} | {"input": items}


def _unsupported(name, advice=""):
    message = f"Unsupported parameter: '{name}' is not supported with this model.{advice}"
    return Fault(400, message, "unsupported_parameter")


def _check_shared(model, asked, effort, longest_id):
    body = asked.body
    check_functions([tool["function"] for tool in asked["tools"]])
    if effort and not model.thinks:
        raise _unsupported("reasoning.effort")
    if model.thinks and effort != "none" and body.get("temperature") not in (None, 1):
        raise _unsupported("temperature")
    if not is_current(model):
        if "prompt_cache_options" in body:
            raise _unsupported("prompt_cache_options")
        if '"prompt_cache_breakpoint":' in as_json(body):
            raise _unsupported("prompt_cache_breakpoint")
    for message in asked["messages"]:
        for call in message.get("tool_calls", ()):
            if not 0 < len(call["id"]) <= longest_id:
                raise Fault(400, f"Invalid call id: expected 1 to {longest_id} characters.")


def _items_of(body):
    items = body.get("input", [])
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    if body.get("instructions"):
        items = [{"role": "system", "content": body["instructions"]}, *items]
    return [{"type": "message", **item} for item in items]


def _asked(call, items):
    messages, images = [], []
    for item in items:
        parts = parts_of(item.get("content") or item.get("output"))
        images += [part.get("image_url") for part in parts if part["type"] == "input_image"]
        if item["type"] == "message":
            role = "system" if item["role"] == "developer" else item["role"]
            messages.append(neutral(role, text_in(parts)))
        elif item["type"] == "function_call_output":
            messages.append(neutral("tool", text_in(parts), answers=item.get("call_id", "")))
        elif item["type"] == "function_call":
            made = neutral("assistant", "", [(item["call_id"], item["name"], item["arguments"])])
            if messages and messages[-1]["role"] == "assistant":
                messages[-1].setdefault("tool_calls", []).extend(made["tool_calls"])
            else:
                messages.append(made)
    tools = [tool for tool in call.body.get("tools") or () if tool["type"] == "function"]
    return Asked("responses", call, call.body["model"], messages, tools, images)


def _response(asked, say, output):
    usage = asked.usage
    reason = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(say.finish)
    return {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": 0,
        "model": asked.model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "error": None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "text": {"format": {"type": "text"}},
        "usage": {
            "input_tokens": usage.input,
            "input_tokens_details": {
                "cached_tokens": usage.read,
                "cache_write_tokens": sum(usage.written.values()),
                "cache_write_tokens_details": {
                    f"ttl_{lifetime}_tokens": usage.written.get(lifetime, 0)
                    for lifetime in ("30m", "12h")
                },
            },
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input + usage.output,
        },
    }


def _stream(response, say):
    begun = {**response, "status": "in_progress", "output": [], "usage": None}
    steps = [("created", {"response": begun}), ("in_progress", {"response": begun})]
    for at, item in enumerate(response["output"]):
        steps += [(name, {"output_index": at, **more}) for name, more in _steps_of(item)]
    steps.append((response["status"], {"response": response}))
    *body, end = [
        event({"type": f"response.{name}", "sequence_number": at, **more}, f"response.{name}")
        for at, (name, more) in enumerate(steps)
    ]
    yield from body
    yield say.hold
    if say.finish:
        yield end


def _steps_of(item):
    where = {"item_id": item["id"]}
    if item["type"] == "reasoning":
        # The SDK warns that only the finished item's encrypted content is whole.
        begun = {**item, "summary": [], "encrypted_content": item["encrypted_content"][:16]}
        yield "output_item.added", {"item": begun}
        for part in item["summary"]:
            names = ("reasoning_summary_part", "reasoning_summary_text")
            yield from _steps_of_text(part, *names, {**where, "summary_index": 0})
    elif item["type"] == "message":
        yield "output_item.added", {"item": {**item, "content": [], "status": "in_progress"}}
        where |= {"content_index": 0, "logprobs": []}
        yield from _steps_of_text(item["content"][0], "content_part", "output_text", where)
    else:
        yield "output_item.added", {"item": {**item, "arguments": "", "status": "in_progress"}}
        for piece in pieces(item["arguments"]):
            yield "function_call_arguments.delta", {**where, "delta": piece}
        yield "function_call_arguments.done", {**where, "arguments": item["arguments"]}
    yield "output_item.done", {"item": item}


def _steps_of_text(part, part_name, text_name, where):
    yield f"{part_name}.added", {**where, "part": {**part, "text": ""}}
    for piece in pieces(part["text"]):
        yield f"{text_name}.delta", {**where, "delta": piece}
    yield f"{text_name}.done", {**where, "text": part["text"]}
    yield f"{part_name}.done", {**where, "part": part}
