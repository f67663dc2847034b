"""Google's Gemini: its own `generateContent`, and its compatible layer."""

import base64
import json
import re
from itertools import pairwise

from pydantic import TypeAdapter, ValidationError

from providers.base import Asked, Fault, Model, as_object, event, neutral, new_id, pieces
from providers.caching import Block, Usage
from providers.chat import ChatServer, Thinking, without_message_extras
from providers.sdk_types import Checker

DUMMY_SIGNATURES = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
TOOL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}")
STATUSES = {
    400: "INVALID_ARGUMENT",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}
FINISH_REASONS = {"stop": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}
ASPECT_RATIOS = ("1:1", "2:3", "3:2", "3:4", "4:3", "9:16", "16:9", "21:9")
NOT_COMPATIBLE = ("store", "frequency_penalty", "logprobs", "prompt_cache_key", "metadata")
OUT_OF_ORDER = (
    "Please ensure that a function call turn comes immediately after a user turn or a function "
    "response turn, and that as many function response parts follow it as it has calls."
)


class Gemini(ChatServer):
    bases = (("gemini", ""), ("chat", "/v1beta/openai"))
    routes = (
        ("GET", "/v1(?:beta)?/models", "list_own_models"),
        ("GET", "/v1(?:beta)?/models/([^:]+)", "describe_model"),
        ("POST", "/v1(?:beta)?/models/(.+):(generateContent|streamGenerateContent)", "generate"),
        ("GET", "/v1beta/openai/models", "list_models"),
        ("POST", "/v1beta/openai/chat/completions", "chat"),
        ("POST", "/v1beta/openai/embeddings", "embed"),
    )
    catalogue = (
        Model("gemini-3.8-flash", context=1_048_576),
        Model("gemini-3.1-pro-preview", context=1_048_576),
        Model("gemini-3.5-flash-lite", context=1_048_576),
        Model("gemini-3.8-flash-tts", "audio", 8192, thinks=False),
        Model("gemini-3.1-flash-image-preview", "image", 65_536),
        Model("gemini-embedding-001", "embedding", 2048, thinks=False),
        Model("gemini-2.0-flash", retired=True),
    )
    checker = Checker(allows_null=True)
    bad_key = (400, "API key not valid. Please pass a valid API key.", "API_KEY_INVALID")
    overflow = (
        "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({limit})."
    )
    overflow_code = None
    page_size = 3  # far below the real one, so that a client has to turn pages

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.pictures, self.painted = [], []

    def key_in(self, call):
        given = call.headers.get("x-goog-api-key") or call.query.get("key", [None])[0]
        return given or super().key_in(call)

    def error_body(self, fault, call):
        """The delay is in the body and in no header. The compatible layer wraps it in a list."""
        details, kind = [], "type.googleapis.com/google.rpc"
        if fault.code == "API_KEY_INVALID":
            details.append({"@type": f"{kind}.ErrorInfo", "reason": fault.code})
        if delay := fault.headers.pop("Retry-After", None):
            details.append({"@type": f"{kind}.RetryInfo", "retryDelay": f"{delay}s"})
        status = STATUSES.get(fault.status, "INTERNAL")
        error = {"code": fault.status, "message": fault.message, "status": status}
        body = {"error": {**error, "details": details} if details else error}
        return [body] if "/openai/" in call.path else body

    def unknown_model(self, name):
        return Fault(404, f"models/{name} is not found for API version v1beta.")

    def find(self, name):
        return super().find(name.removeprefix("models/"))

    def _check_signature(self, signature, is_needed):
        """The first call of each step of the current turn needs one, real or a known dummy."""
        if not signature:
            if is_needed:
                message = "Function call is missing a thought_signature in functionCall parts."
                raise Fault(400, message)
            return
        dummies = [base64.b64encode(dummy.encode()).decode() for dummy in DUMMY_SIGNATURES]
        if signature not in (*DUMMY_SIGNATURES, *dummies) and not self.read_signature(signature):
            raise Fault(400, "Corrupted thought signature.")

    # The compatible layer

    def listed(self, model):
        return {"id": f"models/{model.name}", "object": "model", "owned_by": "google"}

    def embed(self, call):
        if isinstance(texts := call.body["input"], list) and len(texts) > 100:
            raise Fault(400, "BatchEmbedContentsRequest.requests: at most 100 in one batch")
        answer = super().embed(call)
        del answer["data"][0]["index"]  # protobuf leaves a zero out
        return answer

    def standard_part(self, body):
        return without_message_extras({name: body[name] for name in body if name != "extra_body"})

    def mismatch_fault(self, mismatch):
        return _unknown_name(mismatch.where)

    def check_chat(self, model, asked):
        for name in asked.body.keys() & set(NOT_COMPATIBLE):
            raise _unknown_name(name)
        messages = asked.body["messages"]
        turn = max((at for at, each in enumerate(messages) if each["role"] == "user"), default=0)
        for at, message in enumerate(messages):
            for place, call in enumerate(message.get("tool_calls") or ()):
                signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
                self._check_signature(signature, model.thinks and at > turn and place == 0)

    def thinking(self, thought, asked):
        signed = {"google": {"thought_signature": self.sign(new_id(""))}}
        return Thinking(first_call={"extra_content": signed})

    def call_deltas(self, calls):
        """Whole, and with no index."""
        return calls

    def streamed_finish(self, say):
        """It is "stop" even after a call."""
        return say.finish

    # Its own API

    def list_own_models(self, call):
        listed = [self._described(model) for model in self.models if not model.retired]
        start = int(call.query.get("pageToken", [0])[0])
        page = {"models": listed[start : (end := start + self.page_size)]}
        return {**page, "nextPageToken": str(end)} if end < len(listed) else page

    def describe_model(self, call, name):
        return self._described(self.find(name))

    def _described(self, model):
        """Speech and image models are listed with `generateContent` too."""
        method = "embedContent" if model.kind == "embedding" else "generateContent"
        return {
            "name": f"models/{model.name}",
            "displayName": model.name,
            "inputTokenLimit": model.context,
            "outputTokenLimit": 65_536,
            "supportedGenerationMethods": [method, "countTokens"],
            **({"thinking": True} if model.thinks else {}),
        }

    def generate(self, call, name, method):
        request, model = _parse(call.body), self.find(name)
        if model.kind == "embedding":
            raise Fault(404, f"models/{name} is not supported for generateContent.")
        if model.kind == "image":
            return self._paint(request)
        if model.kind != "chat":
            raise Fault(400, f"The requested response modalities are not supported by {name}.")
        asked = _asked(call, model, request)
        _check_contents(request["contents"])
        _check_tools(asked)
        self._check_signatures(model, request["contents"])
        blocks = [Block.of("tool", tool) for tool in asked["tools"]]
        tokens = self.check_length(model, [*blocks, Block.of("all", {"text": asked.text})])
        say = self.reply_to(asked, lambda: Usage(fresh=tokens))
        parts = self._parts(say, model, request["generationConfig"])
        if method == "generateContent":
            return _answer(asked, parts, say.finish)
        return _stream(asked, parts, say)

    def _paint(self, request):
        """Answers with the next of `pictures`: an image's bytes, or the reason for none."""
        from google.genai import types

        config = request["generationConfig"]
        if not config or "IMAGE" not in (config.response_modalities or ()):
            raise Fault(400, "The requested combination of response modalities is not supported.")
        if (shape := request["imageConfig"]) and shape.aspect_ratio not in ASPECT_RATIOS:
            raise Fault(400, "image_config.aspect_ratio is not one of the supported ratios.")
        _check_contents(request["contents"])
        self.painted.append(request)
        if isinstance(picture := self.pictures.pop(0), str):
            candidate = types.Candidate(finish_reason=types.FinishReason[picture])
        else:
            image = types.Blob(data=picture, mime_type="image/png")
            sketch = types.Part(
                inline_data=types.Blob(data=b"x", mime_type="image/png"), thought=True
            )
            parts = [sketch, types.Part(text="Here it is."), types.Part(inline_data=image)]
            candidate = types.Candidate(content=types.ModelContent(parts), finish_reason="STOP")
        counts = {"prompt_token_count": 12, "candidates_token_count": 1290}
        answer = types.GenerateContentResponse(candidates=[candidate], usage_metadata=counts)
        return answer.model_dump(mode="json", by_alias=True, exclude_none=True)

    def _check_signatures(self, model, contents):
        starts = [
            at
            for at, content in enumerate(contents)
            if content.role != "model" and not _responses_in(content)
        ]
        for at, content in enumerate(contents):
            first = next((part for part in content.parts if part.function_call), None)
            for part in content.parts:
                signature = base64.b64encode(part.thought_signature or b"").decode()
                self._check_signature(signature, model.thinks and part is first and at > starts[-1])

    def _parts(self, say, model, config):
        """The signature is on the first call, or else on an empty last part."""
        parts = [{"text": piece} for piece in pieces(say.text)]
        calls = [
            {"functionCall": {"name": name, "args": as_object(arguments), "id": new_id("")[:8]}}
            for name, arguments in say.calls
        ]
        ending = calls or [{"text": ""}]
        if model.thinks:
            ending[0]["thoughtSignature"] = self.sign(new_id(""))
        shows = config and config.thinking_config and config.thinking_config.include_thoughts
        if shows and (thought := self.thought_in(say, model)):
            parts.insert(0, {"text": thought, "thought": True})
        return [*parts, *ending]


def _unknown_name(name):
    return Fault(400, f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.')


def _parse(body):
    """The request in the SDK's models, which forbid unknown fields."""
    from google.genai import types

    shapes = {
        "contents": list[types.Content],
        "systemInstruction": types.Content,
        "tools": list[types.Tool],
        "toolConfig": types.ToolConfig,
        "safetySettings": list[types.SafetySetting],
        "generationConfig": types.GenerationConfig,
        "imageConfig": types.ImageConfig,
    }
    request = dict.fromkeys(shapes)
    if "imageConfig" in body:
        raise _unknown_name("imageConfig")
    # It belongs in generationConfig, but the SDK's type for that lacks it.
    if shape := (config := dict(body.get("generationConfig", {}))).pop("imageConfig", None):
        body = {**body, "generationConfig": config, "imageConfig": shape}
    for name, value in body.items():
        if name not in shapes:
            raise _unknown_name(name)
        try:
            request[name] = TypeAdapter(shapes[name]).validate_json(json.dumps(value))
        except ValidationError as error:
            raise _unknown_name(".".join(map(str, (name, *error.errors()[0]["loc"])))) from None
    if not request["contents"] or not all(content.parts for content in request["contents"]):
        raise Fault(400, "GenerateContentRequest.contents: contents.parts must not be empty.")
    return request


def _calls_in(content):
    return [part.function_call for part in content.parts if part.function_call]


def _responses_in(content):
    return [part.function_response for part in content.parts if part.function_response]


def _check_contents(contents):
    if any(content.role not in (None, "user", "model") for content in contents):
        raise Fault(400, "Please use a valid role: user, model.")
    if contents[-1].role == "model":
        raise Fault(400, "Requests ending with a model turn are not supported.")
    if _calls_in(contents[0]) or _responses_in(contents[0]):
        raise Fault(400, OUT_OF_ORDER)
    for before, after in pairwise(contents):
        if len(_calls_in(before)) != len(_responses_in(after)):
            raise Fault(400, OUT_OF_ORDER)
        if _calls_in(after) and before.role == "model":
            raise Fault(400, OUT_OF_ORDER)
        if not all(response.name for response in _responses_in(after)):
            raise Fault(400, "function_response.name: Name cannot be empty.")
    for part in (part for content in contents for part in content.parts):
        if not part.model_dump(exclude_none=True, exclude={"thought", "thought_signature"}):
            raise Fault(400, "parts.data: required oneof field 'data' must have one field")


def _check_tools(asked):
    for tool in asked["tools"]:
        name = tool["function"]["name"]
        if not TOOL_NAME.fullmatch(name):
            raise Fault(400, f"function_declarations.name: Invalid function name: {name}")
        if asked.tool_names.count(name) > 1:
            raise Fault(400, f"Duplicate function declaration found: {name}")


def _text_in(content):
    return "".join(part.text for part in content.parts if part.text and not part.thought)


def _result_text(response):
    """A lone string under one key, as clients wrap a tool's text, or else the whole object."""
    match list((response or {}).values()):
        case [str(text)]:
            return text
    return json.dumps(response, ensure_ascii=False)


def _asked(call, model, request):
    messages, images = [], []
    if system := request["systemInstruction"]:
        messages.append(neutral("system", _text_in(system)))
    for content in request["contents"]:
        for each in _responses_in(content):
            text = _result_text(each.response)
            messages.append(neutral("tool", text, answers=each.id or each.name))
        calls = [(each.id or each.name, each.name, each.args or {}) for each in _calls_in(content)]
        if _text_in(content) or not _responses_in(content):
            role = "assistant" if content.role == "model" else "user"
            messages.append(neutral(role, _text_in(content), calls))
        images += [
            f"data:{blob.mime_type};base64,{base64.b64encode(blob.data).decode()}"
            for part in content.parts
            if (blob := part.inline_data)
        ]
    tools = [
        each.model_dump(mode="json", exclude_none=True)
        for tool in request["tools"] or ()
        for each in tool.function_declarations or ()
    ]
    return Asked("gemini", call, model.name, messages, tools, images)


def _answer(asked, parts, finish=None):
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
    if finish:
        candidate["finishReason"] = FINISH_REASONS[finish]
    output = asked.usage.output if finish else 0
    usage = {
        "promptTokenCount": asked.usage.input,
        "candidatesTokenCount": output,
        "totalTokenCount": asked.usage.input + output,
    }
    if asked.usage.read:
        usage["cachedContentTokenCount"] = asked.usage.read
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": asked.model}


def _stream(asked, parts, say):
    if say.calls:
        parts = [*parts, {"text": ""}]
    yield from (event(_answer(asked, [part])) for part in parts[:-1])
    yield say.hold
    if say.finish:
        yield event(_answer(asked, parts[-1:], say.finish))
