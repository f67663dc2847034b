"""Reads a request: what is the owner's, what is history, and what the client added."""

import binascii
import json
import mimetypes
import re
from base64 import b64decode
from codecs import BOM_UTF8
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, field_validator

from ....agent import Attachment, Incoming, Quoted
from ....agent.chats import ChatLine
from ....config.errors import InputError
from ....models.chat import Wire

INSTRUCTION_CHARS = 50_000

_TEMPLATE = re.compile(r"\s*### Task:")


class ContentPart(BaseModel):
    type: str
    text: str = ""
    image_url: dict[str, Any] | str = ""
    input_audio: dict[str, str] = {}
    file: dict[str, str | None] = {}


class ClientFunction(BaseModel):
    """A function that a client offers, or names in `tool_choice`."""

    name: str = Field(min_length=1)
    description: Annotated[str, BeforeValidator(lambda given: given or "")] = ""
    parameters: dict[str, Any] | None = Field(None, validate_default=True)

    @field_validator("parameters")
    @classmethod
    def _as_object(cls, given: dict[str, Any] | None) -> dict[str, Any]:
        return {"type": "object", "properties": {}, **(given or {})}


class ClientTool(BaseModel):
    """One of a request's `tools`."""

    type: Literal["function"] = "function"
    function: ClientFunction


class CalledFunction(BaseModel):
    """What a call asked for."""

    name: str
    arguments: str = "{}"


class ClientCall(BaseModel):
    """A call in the history that a client sends back."""

    id: str
    function: CalledFunction


class ClientMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ContentPart] | None = None
    tool_calls: list[ClientCall] | None = None
    tool_call_id: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(piece.text for piece in self.content if piece.text)
        return self.content or ""

    @property
    def is_system(self) -> bool:
        return self.role in ("system", "developer")


class ChatRequest(BaseModel):
    """A request's body. Its sampling settings are ignored: the agent has its own."""

    model: str = ""
    messages: list[ClientMessage] = Field(min_length=1)
    stream: bool | None = False
    stream_options: dict[str, Any] | None = None
    n: Literal[1] | None = 1
    response_format: dict[str, Any] | None = None
    tools: list[ClientTool] | None = None
    tool_choice: Literal["auto", "none", "required"] | ClientTool | None = None

    @classmethod
    def read(cls, body: bytes) -> "ChatRequest":
        try:
            return cls.model_validate_json(body.removeprefix(BOM_UTF8))
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "The request"
            raise InputError(f"{place}: {first['msg']}.") from None

    @property
    def has_own_tools(self) -> bool:
        """Whether it offers tools, or brings back a result of one."""
        return bool(self.tools) or self.messages[-1].role == "tool"

    @property
    def instructions(self) -> str:
        parts = [message.text for message in self.messages if message.is_system]
        if self.response_format and self.response_format.get("type") != "text":
            parts.append(f"Answer with JSON alone, as in: {json.dumps(self.response_format)}")
        return "\n\n".join(filter(None, parts))

    def as_plain_messages(self) -> list[Wire]:
        spoken = [each for each in self.messages if each.role in ("user", "assistant")]
        messages = [{"role": each.role, "content": each.text} for each in spoken]
        if not self.instructions:
            return messages
        if spoken and spoken[-1].role == "user":
            return [{"role": "system", "content": self.instructions}, *messages]
        return [*messages, {"role": "user", "content": self.instructions}]


@dataclass(frozen=True)
class ClientTurn:
    """A request as the agent takes it: the history, the new texts, and what came with them."""

    earlier: list[ChatLine]
    said: list[str]
    extras: Incoming


def turn_in(request: ChatRequest) -> ClientTurn:
    spoken = [each for each in request.messages if not each.is_system]
    if not spoken or spoken[-1].role != "user":
        raise InputError("The last message must be the user's: the agent runs its own tools.")
    if len(request.instructions) > INSTRUCTION_CHARS:
        raise InputError(f"A system prompt holds at most {INSTRUCTION_CHARS:,} characters.")
    start = max((at for at, each in enumerate(spoken, 1) if each.role != "user"), default=0)
    earlier = [
        ChatLine(each.role, _unwrapped(each.text)[0] if each.role == "user" else each.text)
        for each in spoken[:start]
        if each.role == "user" or each.role == "assistant"
    ]
    said, retrieved = zip(*(_unwrapped(each.text) for each in spoken[start:]), strict=True)
    pieces = spoken[-1].content if isinstance(spoken[-1].content, list) else []
    extras = Incoming(
        attachments=[_attachment(each) for each in pieces if each.type != "text"],
        quoted=[Quoted(text, "what the chat client retrieved") for text in retrieved[-1:] if text],
        instructions=request.instructions,
    )
    return ClientTurn(earlier, list(said), extras)


def _unwrapped(text: str) -> tuple[str, str]:
    """The owner's words, and the documents that Open WebUI's template puts in front of them."""
    template, found, rest = text.rpartition("</context>")
    if not (found and _TEMPLATE.match(template)):
        return text, ""
    query = rest.rpartition("<user_query>")[2].partition("</user_query>")[0]
    return query.strip(), template.partition("<context>")[2].strip()


def _attachment(piece: ContentPart) -> Attachment:
    if piece.type == "input_audio":
        audio = piece.input_audio
        return Attachment(f"voice.{audio.get('format', 'wav')}", _decoded(audio.get("data", "")))
    if piece.type == "file":
        data = (piece.file.get("file_data") or "").rpartition(",")[2]
        return Attachment(piece.file.get("filename") or "file", _decoded(data))
    header, _, data = image_url_of(piece).partition(",")
    suffix = mimetypes.guess_extension(header.removeprefix("data:").partition(";")[0])
    return Attachment(f"image{suffix or '.png'}", _decoded(data))


def image_url_of(piece: ContentPart) -> str:
    if piece.type != "image_url":
        raise InputError(f"A message cannot hold a part of the type {piece.type!r}.")
    url = piece.image_url if isinstance(piece.image_url, str) else str(piece.image_url.get("url"))
    if not url.startswith("data:"):
        raise InputError("Send an image as a data: URL. It is not fetched from an address.")
    return url


def _decoded(data: str) -> bytes:
    try:
        if decoded := b64decode("".join(data.split()), validate=True):
            return decoded
    except (binascii.Error, ValueError):
        pass
    raise InputError("An attachment must come inside the message, in base64.")


_END_CHARS = 300
_QUOTED_CHARS = 80
_SYSTEM_OPENING_CHARS = 200

# "this conversation", but not "the conversation with my mother" or "the chat app".
_THIS_CHAT = (
    r"\b(?:the|this|our|following|above|previous|preceding|a|user's) "
    r"(?:chat conversation|conversation|chat)(?: history| thread| session)?"
    r"(?=\s*(?:$|[.,:;!?(\n])| (?:above|below|so far|based|in \w+ (?:words|to|or)|using|without"
    r"|a (?:\w+ )?(?:name|title)|into|that (?:starts|begins|follows|is \d\S*))\b)"
)
_TITLE = r"(?:titles?|headline|a (?:short |concise )?name)\b"
_MAKE = (
    r"\b(?:generat|creat|writ|provid|giv|suggest|summari[sz]|mak|produc|come up with|reply with)\w*"
)
_SAME_SENTENCE = r"[^.!?\n]{0,120}"
_ASKS_FOR_A_TITLE = re.compile(
    "|".join(
        [
            rf"{_MAKE}{_SAME_SENTENCE}\b{_TITLE}{_SAME_SENTENCE}{_THIS_CHAT}",
            rf"{_THIS_CHAT}{_SAME_SENTENCE}{_MAKE}{_SAME_SENTENCE}\b{_TITLE}",
            rf"{_MAKE} {_THIS_CHAT}{_SAME_SENTENCE}\b{_TITLE}",
            rf"{_MAKE}{_SAME_SENTENCE}\b(?:chat|conversation) (?:titles?|name)\b",
            r"\bas a title for the (?:following prompt|previous query)",
            r"\byou are an? (?:\w+ )?(?:title generator|(?:chat|conversation) naming)",
            r"(?:这句话|对话|会话)[^。\n]{0,40}(?:简要主题|标题)",
            r"(?:заголовок|название)[^.!?\n]{0,60} (?:этого|нашего) (?:чата|разговора|диалога)",
        ]
    ),
    re.IGNORECASE,
)
_SUBJECT_OF_A_TASK = re.compile(r"<chat_history>|<type>|### Chat History")
_LABEL = re.compile(
    r"\b(?:title|tags|titel|titre|t[ií]tulo|titolo|заголов)|标题|タイトル|제목", re.I
)


def is_utility_request(request: ChatRequest, last_turn: Sequence[str] = ()) -> bool:
    """Whether the client asks for itself, as for a title, tags or a summary.

    The protocol does not mark these. A message taken for one is answered and not remembered, so
    the patterns are narrow. `last_turn` is the thread's newest message and its reply.
    """
    spoken = [each for each in request.messages if not each.is_system]
    last = request.messages[-1]
    if last.is_system and spoken and spoken[-1].role == "assistant":
        return True  # An instruction about the chat, with nothing new from the owner.
    text = _unwrapped(spoken[-1].text)[0].strip() if spoken else ""
    if text.startswith("### Task:") and _SUBJECT_OF_A_TASK.search(text):
        return True
    quoted = [each[:_QUOTED_CHARS] for each in last_turn]
    if len(spoken) == 1 and quoted and all(each in text for each in quoted):
        asked = request.instructions[:_SYSTEM_OPENING_CHARS] + text.partition(quoted[0])[0]
        if _LABEL.search(asked):  # A template of the owner's own, in whatever words.
            return True
    # A persona may mention titles too, but not in its first sentences.
    ends = [text[:_END_CHARS], text[-_END_CHARS:], request.instructions[:_SYSTEM_OPENING_CHARS]]
    return any(map(_ASKS_FOR_A_TITLE.search, ends))
