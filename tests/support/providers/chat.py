"""Chat Completions, as the `openai` SDK describes it. Providers subclass it for their quirks."""

import re
from dataclasses import dataclass, field

from providers.base import (
    Asked,
    Fault,
    Model,
    StrictServer,
    as_json,
    event,
    neutral,
    new_id,
    parts_of,
    pieces,
    text_in,
    unpaired,
)
from providers.caching import Block, Usage, digest
from providers.sdk_types import Checker

TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
MOST_TOOLS = 128


@dataclass
class Thinking:
    """How a provider adds its reasoning to a reply."""

    deltas: list = field(default_factory=list)  # in a stream
    fields: dict = field(default_factory=dict)  # in a whole message
    first_call: dict = field(default_factory=dict)


def openai_mismatch(mismatch):
    wording, code = {
        "unknown": ("Unknown parameter", "unknown_parameter"),
        "missing": ("Missing required parameter", "missing_required_parameter"),
        "invalid": ("Invalid value for", "invalid_value"),
    }[mismatch.kind]
    return Fault(400, f"{wording}: '{mismatch.where}'.", code)


def check_functions(functions):
    if len(functions) > MOST_TOOLS:
        raise Fault(
            400,
            "Invalid 'tools': array too long. Expected an array with maximum length "
            f"{MOST_TOOLS}, but got an array with length {len(functions)} instead.",
            "array_above_max_length",
        )
    for at, function in enumerate(functions):
        if not TOOL_NAME.fullmatch(function["name"]):
            message = f"Invalid 'tools[{at}].name': string does not match '{TOOL_NAME.pattern}'."
            raise Fault(400, message, "invalid_value")
        if (schema := function.get("parameters")) and schema.get("type") != "object":
            message = f"Invalid schema for function '{function['name']}': it must be an object."
            raise Fault(400, message, "invalid_function_parameters")


def without_message_extras(body):
    """The request without those fields of its messages that the protocol does not define."""
    messages = []
    for message in body.get("messages", ()):
        messages.append(_only(message, "role", "content", "tool_calls", "tool_call_id"))
        if calls := message.get("tool_calls"):
            messages[-1]["tool_calls"] = [_only(call, "id", "type", "function") for call in calls]
    return {**body, "messages": messages}


def _only(fields, *names):
    return {name: fields[name] for name in names if name in fields}


def vector_of(text):
    return [byte / 255 for byte in bytes.fromhex(digest(text))]


class ChatServer(StrictServer):
    """A compatible server of no particular provider: it ignores fields that it does not know."""

    bases = (("chat", "/v1"),)
    routes = (
        ("GET", "/v1/models", "list_models"),
        ("POST", "/v1/chat/completions", "chat"),
        ("POST", "/v1/embeddings", "embed"),
    )
    catalogue = (Model("generic", context=64_000, thinks=False),)
    checker = Checker(allows_unknown=True, allows_null=True)
    call_prefix = "call_"
    empty_call_ids = False  # as some compatible servers send them
    overflow = (
        "This model's maximum context length is {limit} tokens. However, your messages resulted "
        "in {tokens} tokens. Please reduce the length of the messages."
    )
    overflow_code = "context_length_exceeded"

    def error_body(self, fault, call):
        kind = "server_error" if fault.status >= 500 else "invalid_request_error"
        return {
            "error": {"message": fault.message, "type": kind, "param": None, "code": fault.code}
        }

    def unknown_model(self, name):
        message = f"The model `{name}` does not exist or you do not have access to it."
        return Fault(404, message, "model_not_found")

    def list_models(self, call):
        return {"object": "list", "data": [self.listed(m) for m in self.models if not m.retired]}

    def listed(self, model):
        return {"id": model.name, "object": "model", "created": 1_790_000_000, "owned_by": "system"}

    def embed(self, call):
        if (model := self.find(call.body["model"])).kind != "embedding":
            raise Fault(400, f"The model {model.name} does not support embeddings.")
        texts = [given] if isinstance(given := call.body["input"], str) else given
        data = [
            {"object": "embedding", "index": at, "embedding": vector_of(text)}
            for at, text in enumerate(texts)
        ]
        return {"object": "list", "model": model.name, "data": data}

    def chat(self, call):
        from openai.types.chat import completion_create_params as sdk

        body = call.body
        shape = sdk.CompletionCreateParamsNonStreaming
        if body.get("stream"):
            shape = sdk.CompletionCreateParamsStreaming
        if mismatch := self.checker.mismatch(self.standard_part(body), shape):
            raise self.mismatch_fault(mismatch)
        model = self.find(body["model"])
        asked = _asked(call)
        self.check_chat(model, asked)
        _check_common(model, asked)
        blocks = self._blocks(body)
        self.check_length(model, blocks)
        say = self.reply_to(asked, lambda: self.bill_chat(model, blocks, body))
        thinking = self.thinking(self.thought_in(say, model), asked)
        calls = [
            {
                "id": "" if self.empty_call_ids else new_id(self.call_prefix),
                "type": "function",
                "function": {"name": name, "arguments": as_json(arguments)},
                **(thinking.first_call if at == 0 else {}),
            }
            for at, (name, arguments) in enumerate(say.calls)
        ]
        answer = self._stream_chat if body.get("stream") else self._whole_chat
        return answer(asked, say, thinking, calls)

    def mismatch_fault(self, mismatch):
        return openai_mismatch(mismatch)

    def standard_part(self, body):
        """The request without the provider's own additions to the protocol."""
        return body

    def check_chat(self, model, asked):
        """Raises a Fault for what this provider refuses."""

    def lifetime_of(self, part, body):
        """The lifetime of the cache breakpoint on this part, if it has one that counts."""
        return

    def bill_chat(self, model, blocks, body):
        return Usage(fresh=sum(block.tokens for block in blocks))

    def thinking(self, thought, asked):
        return Thinking()

    def chat_usage(self, usage):
        return {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "prompt_tokens_details": {
                "cached_tokens": usage.read,
                "cache_write_tokens": sum(usage.written.values()),
            },
        }

    def call_deltas(self, calls):
        for index, call in enumerate(calls):
            function = call["function"]
            yield {**call, "index": index, "function": {**function, "arguments": ""}}
            for piece in pieces(function["arguments"]):
                yield {"index": index, "function": {"arguments": piece}}

    def streamed_finish(self, say):
        return _finish(say)

    def _blocks(self, body):
        blocks = [Block.of("tool", tool) for tool in body.get("tools") or ()]
        for message in body["messages"]:
            for part in [*parts_of(message.get("content")), *(message.get("tool_calls") or ())]:
                blocks.append(Block.of(message["role"], part, self.lifetime_of(part, body)))
        return blocks

    def _whole_chat(self, asked, say, thinking, calls):
        message = {"role": "assistant", "content": say.text or None, **thinking.fields}
        if calls:
            message["tool_calls"] = calls
        return {
            **_envelope(asked, "chat.completion"),
            "choices": [{"index": 0, "message": message, "finish_reason": _finish(say)}],
            "usage": self.chat_usage(asked.usage),
        }

    def _stream_chat(self, asked, say, thinking, calls):
        envelope = _envelope(asked, "chat.completion.chunk")

        def chunk(delta, finish=None):
            choice = {"index": 0, "delta": delta, "finish_reason": finish}
            return event({**envelope, "choices": [choice]})

        yield chunk({"role": "assistant", "content": ""})
        yield from map(chunk, thinking.deltas)
        yield from (chunk({"content": piece}) for piece in pieces(say.text))
        yield from (chunk({"tool_calls": [delta]}) for delta in self.call_deltas(calls))
        yield say.hold
        if say.finish:
            yield chunk({}, self.streamed_finish(say))
            if (asked.body.get("stream_options") or {}).get("include_usage"):
                yield event({**envelope, "choices": [], "usage": self.chat_usage(asked.usage)})
            yield event("[DONE]")


def _envelope(asked, kind):
    return {"id": new_id("chatcmpl-"), "object": kind, "created": 0, "model": asked.model}


def _finish(say):
    return "tool_calls" if say.calls and say.finish == "stop" else say.finish


def _asked_messages(body):
    messages = []
    for message in body["messages"]:
        calls = [
            (each["id"], each["function"]["name"], each["function"]["arguments"])
            for each in message.get("tool_calls") or ()
        ]
        role = "system" if message["role"] == "developer" else message["role"]
        text = text_in(message.get("content"))
        messages.append(neutral(role, text, calls, message.get("tool_call_id")))
    return messages


def _asked(call):
    parts = [part for each in call.body["messages"] for part in parts_of(each.get("content"))]
    images = [part["image_url"]["url"] for part in parts if "image_url" in part]
    tools = [tool["function"] for tool in call.body.get("tools") or ()]
    return Asked("chat", call, call.body["model"], _asked_messages(call.body), tools, images)


def _check_common(model, asked):
    if model.kind != "chat":
        raise Fault(404, "This is not a chat model and thus not supported in this endpoint.")
    if asked.body.get("stream_options") and not asked.body.get("stream"):
        raise Fault(400, "The 'stream_options' parameter is only allowed when 'stream' is enabled.")
    for at, message in enumerate(asked.body["messages"]):
        if message.get("tool_calls") == [] or not (
            message.get("tool_calls") or message.get("content") not in (None, [])
        ):
            raise Fault(400, f"Invalid 'messages[{at}]': empty content or tool_calls.")
    match unpaired(_asked_messages(asked.body)):
        case "call", id_:
            raise Fault(
                400,
                "An assistant message with 'tool_calls' must be followed by tool messages "
                f"responding to each 'tool_call_id'. These had no response: {id_}",
            )
        case "result", id_:
            raise Fault(400, f"The message with role 'tool' answers no preceding call: {id_}")
