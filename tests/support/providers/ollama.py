"""Ollama: its own API, and its compatible layer. A prompt that is too long is cut in silence."""

import json

from pydantic import ValidationError

from providers.base import Asked, Fault, Model, as_object, neutral, new_id, pieces
from providers.caching import Usage, digest, tokens_in
from providers.chat import ChatServer, Thinking

DAY = "2026-12-01T00:00:00Z"


def capabilities_of(model):
    if model.kind == "embedding":
        return ["embedding"]
    has = {"tools": model.tools, "vision": model.vision, "thinking": model.thinks}
    return ["completion", *(name for name in has if has[name])]


class Ollama(ChatServer):
    """`asked` holds what the model was left to read; `truncated` lists the requests so cut."""

    bases = (("ollama", ""), ("chat", "/v1"))
    routes = (
        *ChatServer.routes,
        ("GET", "/api/version", "version"),
        ("GET", "/api/tags", "tags"),
        ("POST", "/api/show", "show"),
        ("POST", "/api/chat", "own_chat"),
    )
    catalogue = (
        Model("qwen3:8b", context=40_960, vision=False),
        Model("gemma3:latest", context=131_072, tools=False, thinks=False),
        Model("llama3.2:latest", context=131_072, vision=False, thinks=False),
        Model("nomic-embed-text:latest", "embedding", 2048),
    )
    default_context = 4096  # when the request names none, which the compatible layer cannot

    def __init__(self, keep_requests=True):
        super().__init__(keep_requests)
        self.truncated = []

    def error_body(self, fault, call):
        if call.path.startswith("/v1"):
            return super().error_body(fault, call)
        return {"error": fault.message}

    def unknown_model(self, name):
        return Fault(404, f"model '{name.removesuffix(':latest')}' not found")

    def find(self, name):
        return super().find(name if ":" in name else f"{name}:latest")

    def version(self, call):
        return {"version": "0.24.0"}

    def tags(self, call):
        """The last one pulled comes first, and nothing says what a model can do."""
        models = [
            {
                "name": model.name,
                "model": model.name,
                "modified_at": DAY,
                "size": 1_000_000,
                "digest": digest(model.name),
                "details": _details_of(model),
            }
            for model in reversed(self.models)
        ]
        return {"models": models}

    def list_models(self, call):
        return {"object": "list", "data": [self.listed(model) for model in reversed(self.models)]}

    def show(self, call):
        model = self.find(call.body.get("model") or call.body.get("name", ""))
        family = _details_of(model)["family"]
        return {
            "details": _details_of(model),
            "model_info": {
                "general.architecture": family,
                f"{family}.context_length": model.context,
            },
            "capabilities": capabilities_of(model),
            "modified_at": DAY,
        }

    def check_chat(self, model, asked):
        self._check_abilities(model, asked)
        self._truncate(model, asked, self.default_context)

    def check_length(self, model, blocks):
        """No length is refused."""

    def thinking(self, thought, asked):
        deltas = [{"content": "", "reasoning": piece} for piece in pieces(thought)]
        return Thinking(deltas, {"reasoning": thought} if thought else {})

    def own_chat(self, call):
        body = call.body
        _check_shape(body)
        model = self.find(body["model"])
        asked = _asked(call)
        self._check_abilities(model, asked)
        if body.get("think") and not model.thinks:
            raise Fault(400, f'"{model.name}" does not support thinking')
        context = (body.get("options") or {}).get("num_ctx") or self.default_context
        tokens = self._truncate(model, asked, context)
        say = self.reply_to(asked, lambda: Usage(fresh=tokens))
        thought = "" if body.get("think") is False else self.thought_in(say, model)
        calls = [
            {
                "id": new_id("call_")[:13],
                "function": {"index": at, "name": name, "arguments": as_object(arguments)},
            }
            for at, (name, arguments) in enumerate(say.calls)
        ]
        if body.get("stream", True):
            return _stream(asked, say, thought, calls)
        said = {"content": say.text, "thinking": thought, "tool_calls": calls}
        return _answer(asked, {name: value for name, value in said.items() if value}, say.finish)

    def _check_abilities(self, model, asked):
        if model.kind != "chat":
            raise Fault(400, f'"{model.name}" does not support chat')
        if asked["tools"] and not model.tools:
            raise Fault(400, f"registry.ollama.ai/library/{model.name} does not support tools")

    def _truncate(self, model, asked, context):
        """Drops images that it cannot see, and the oldest messages. Returns the tokens left."""
        if not model.vision:
            asked.images.clear()
        limit = min(context, self.context_limit or model.context)
        messages = asked["messages"]

        def size():
            return tokens_in(asked.text + json.dumps(asked["tools"]))

        if size() > limit:
            if asked.body.get("truncate") is False:
                raise Fault(400, "the input length exceeds the context length")
            self.truncated.append(asked)
        for message in [each for each in messages[:-1] if each["role"] != "system"]:
            if size() > limit:
                messages.remove(message)
        return min(size(), limit)


def _details_of(model):
    family = "nomic-bert" if model.kind == "embedding" else model.name.partition(":")[0]
    family = family.partition(".")[0]
    return {"format": "gguf", "family": family, "families": [family]}


def _check_shape(body):
    """Wrong types are refused; unknown fields are ignored."""
    from ollama import Message, Options
    from ollama._types import ChatRequest

    try:
        ChatRequest.model_validate(body)
        Options.model_validate(body.get("options") or {})
        for message in body.get("messages") or ():
            Message.model_validate({**message, "images": None})
    except ValidationError as error:
        raise Fault(400, f"json: cannot unmarshal {error.errors()[0]['loc']}") from None


def _asked(call):
    messages, images = [], []
    for message in call.body.get("messages") or ():
        calls = [
            (each.get("id", ""), each["function"]["name"], each["function"]["arguments"])
            for each in message.get("tool_calls") or ()
        ]
        answers = message.get("tool_call_id", "") if message["role"] == "tool" else None
        messages.append(neutral(message["role"], message.get("content") or "", calls, answers))
        images += [f"data:image/*;base64,{data}" for data in message.get("images") or ()]
    tools = [tool["function"] for tool in call.body.get("tools") or ()]
    return Asked("ollama", call, call.body["model"], messages, tools, images)


def _answer(asked, said, finish=None):
    message = {"role": "assistant", "content": "", **said}
    answer = {"model": asked.model, "created_at": DAY, "message": message, "done": bool(finish)}
    if finish:
        counts = {"prompt_eval_count": asked.usage.input, "eval_count": asked.usage.output}
        answer |= {"done_reason": finish, **counts}
    return answer


def _stream(asked, say, thought, calls):
    steps = [{"thinking": piece} for piece in pieces(thought)]
    steps += [{"content": piece} for piece in pieces(say.text)]
    steps += [{"tool_calls": [call]} for call in calls]
    yield from (json.dumps(_answer(asked, step)) + "\n" for step in steps)
    yield say.hold
    if say.finish:
        yield json.dumps(_answer(asked, {}, say.finish)) + "\n"
