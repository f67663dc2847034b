"""Answers a client that runs tools of its own: its request goes to the main model as it is."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from ....agent.chats import ClientChats
from ....config.errors import InputError
from ....models.chat import Answer, Request, ToolCall, Wire
from .replies import RESTARTED, Ending, Output
from .request import ChatRequest, ClientMessage, image_url_of


async def tool_answer(chats: ClientChats, request: ChatRequest) -> AsyncGenerator[Output]:
    """The model's text as it comes, then its calls. Code in them must arrive unchanged."""
    has_text = False
    async with aclosing(chats.pass_on(_model_request(request))) as pieces:
        async for piece in pieces:
            match piece:
                case Answer():
                    yield {} if request.stream else {"content": piece.text}
                    calls = [*map(_wire_call, piece.tool_calls)]
                    yield Ending([piece.usage] if piece.usage else [], calls, piece.truncated)
                case "text", text if request.stream:
                    has_text = True
                    yield {"content": text}
                case "restart", _ if has_text:
                    has_text = False
                    yield {"content": RESTARTED}
                case "reasoning", text if request.stream:
                    yield {"reasoning_content": text}


def _model_request(request: ChatRequest) -> Request:
    tools = [each.model_dump() for each in request.tools or ()]
    rules, choice = request.instructions, request.tool_choice
    if not isinstance(choice, str | None):
        tools = [each for each in tools if each["function"]["name"] == choice.function.name]
        if not tools:
            raise InputError(f"tool_choice names {choice.function.name!r}, which is not in tools.")
    if choice not in (None, "auto", "none"):  # Not every provider can force a call.
        rules = f"{rules}\n\nAnswer by calling a tool.".strip()
    spoken = [_message(each) for each in request.messages if not each.is_system]
    _require_paired(spoken)
    messages = [{"role": "system", "content": rules}, *spoken] if rules else spoken
    asked = max((at for at, each in enumerate(messages) if each["role"] == "user"), default=0)
    return Request(
        messages,
        tools,
        may_call_tools=choice != "none",
        stable_messages=asked,
        needs_images=True,
        may_be_empty=messages[-1]["role"] == "tool",
    )


def _message(message: ClientMessage) -> Wire:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.text}
    if message.role == "assistant":
        calls = [
            ToolCall(each.id, each.function.name, each.function.arguments)
            for each in message.tool_calls or ()
        ]
        # A client keeps no signatures, so its history is sent as another model's would be.
        return Answer("", message.text, calls).as_message()
    if message.role != "user":
        raise InputError("Send a tool's result with the role `tool`.")
    if not isinstance(message.content, list):
        return {"role": "user", "content": message.text}
    parts = [
        {"type": "text", "text": each.text}
        if each.type == "text"
        else {"type": "image_url", "image_url": {"url": image_url_of(each)}}
        for each in message.content
    ]
    return {"role": "user", "content": parts}


def _require_paired(messages: list[Wire]) -> None:
    """Providers refuse a call without its result, and the programs would make one up."""
    if not messages or messages[-1]["role"] == "assistant":
        raise InputError("The last message must be the user's, or a tool's result.")
    owed: list[str] = []
    for each in messages:
        if each["role"] == "tool":
            if each["tool_call_id"] not in owed:
                raise InputError(f"The result for {each['tool_call_id']!r} follows no such call.")
            owed.remove(each["tool_call_id"])
        elif owed:
            break
        else:
            owed = [call["id"] for call in each.get("tool_calls", ())]
    if owed:
        raise InputError(f"The call {owed[0]!r} has no result.")


def _wire_call(call: ToolCall) -> Wire:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}
