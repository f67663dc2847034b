"""Claude Code, through the Claude Agent SDK."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk
from langchain_core.messages import AIMessageChunk

from ...config.models import Endpoint
from ..catalog import ModelInfo
from ..chat import Wire
from ..failures import explain
from .program import (
    ProgramError,
    ProgramModel,
    QuotaSpent,
    call_chunk,
    last_chunk,
    parts_of,
    program_environment,
    reasoning_chunk,
    scratch_folder,
    text_chunk,
)

log = logging.getLogger(__name__)

_SWITCHED_OFF = (
    "ATTACHMENTS",
    "AUTO_MEMORY",
    "CLAUDE_MDS",
    "CURRENT_DATE",
    "ENVIRONMENT_INFO",
    "NONESSENTIAL_TRAFFIC",
    "NONSTREAMING_FALLBACK",
    "REFUSAL_FALLBACK",
    "REFUSAL_RETRY",
)
_ENVIRONMENT = {
    **{f"CLAUDE_CODE_DISABLE_{name}": "1" for name in _SWITCHED_OFF},
    "CLAUDE_AGENT_SDK_MCP_NO_PREFIX": "1",
    "CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH": "100000",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_SKIP_PROMPT_HISTORY": "1",
    "DISABLE_COMPACT": "1",
    "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
    "ENABLE_TOOL_SEARCH": "false",
}
_ENDINGS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}
_LINE_BYTES = 100_000_000
_INTERRUPT_SECONDS = 2


class ClaudeCodeModel(ProgramModel):
    """Replays the conversation to a new Claude Code, and reads the model's stream from it."""

    sign_in = "claude auth login"
    folder_variable = "CLAUDE_CONFIG_DIR"

    async def run(
        self, system: str, messages: list[Wire], tools: Sequence[Wire], scratch: Path
    ) -> AsyncGenerator[AIMessageChunk]:
        # In a file, since a command line is short and other users can read it.
        (rules := scratch / "rules").write_text(system, encoding="utf-8")
        offered = sdk.create_sdk_mcp_server("everthread", tools=[*map(_tool, tools)])
        options = replace(
            self._options(scratch),
            system_prompt={"type": "file", "path": str(rules)},
            mcp_servers={"everthread": offered} if tools else {},
        )
        async with sdk.ClaudeSDKClient(options) as client:
            try:
                *earlier, last = _turns(messages)
                for turn in earlier:
                    await client.query(_frame(turn, shouldQuery=False))
                    if turn["role"] == "user":  # It is queued, and the next might overtake it.
                        async for _ in client.receive_response():
                            pass
                await client.query(_frame(last))
                async for chunk in self._chunks(client.receive_response()):
                    yield chunk
            finally:
                # Or it would go on with the reply, for seconds, before it is ended.
                with suppress(Exception):
                    async with asyncio.timeout(_INTERRUPT_SECONDS):
                        await client.interrupt()

    def _options(self, scratch: Path) -> sdk.ClaudeAgentOptions:
        effort: Any = self.endpoint.reasoning_effort
        return sdk.ClaudeAgentOptions(
            model=self.name,
            tools=[],
            setting_sources=[],
            settings=json.dumps({"disableAllHooks": True}),
            strict_mcp_config=True,
            # It is to run no call, and to ask the model once.
            permission_mode="dontAsk",
            max_turns=1,
            verbatim_prompts=True,
            include_partial_messages=True,
            effort=None if effort == "none" else effort,
            thinking={"type": "disabled"} if effort == "none" else None,
            extra_args={"no-session-persistence": None, "disable-slash-commands": None},
            cwd=scratch,
            env=self._environment(scratch),
            max_buffer_size=_LINE_BYTES,
            stderr=log.debug,
        )

    def _environment(self, scratch: Path) -> dict[str, str]:
        endpoint, folder = self.endpoint, self.account_folder
        own = (
            [self.folder_variable] if folder else [self.folder_variable, "CLAUDE_CODE_OAUTH_TOKEN"]
        )
        # Named or not, the usual folder is the same, but its entry in the keychain is not.
        is_usual = folder == Path.home() / ".claude"
        headers = "\n".join(f"{name}: {each}" for name, each in endpoint.plain_headers.items())
        chosen = {
            self.folder_variable: None if is_usual else folder,
            "ANTHROPIC_BASE_URL": self.url.removesuffix("/v1"),
            "ANTHROPIC_API_KEY": endpoint.key,
            "ANTHROPIC_CUSTOM_HEADERS": headers,
            "CLAUDE_CODE_EXTRA_BODY": endpoint.extra_body and json.dumps(endpoint.extra_body),
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": endpoint.max_tokens,
            "CLAUDE_CODE_TMPDIR": scratch,
        }
        given = {name: str(each) for name, each in chosen.items() if each}
        return {**program_environment(endpoint, *own), **_ENVIRONMENT, **given}

    async def _chunks(self, reports: AsyncIterator[sdk.Message]) -> AsyncIterator[AIMessageChunk]:
        usage: Wire = {}
        limit: sdk.RateLimitInfo | None = None
        kind = None
        async for report in reports:
            match report:
                case sdk.StreamEvent(event={"type": "message_start", "message": message}):
                    if usage:  # It has begun again by itself, and the owner has seen the start.
                        return
                    usage = message["usage"]
                case sdk.StreamEvent(event={"type": "message_stop"}):  # The stream was cut.
                    return
                case sdk.StreamEvent(event={"type": "message_delta", "delta": delta} as event):
                    usage |= {name: n for name, n in event["usage"].items() if n is not None}
                    yield _ending(delta["stop_reason"], usage)
                    return
                case sdk.StreamEvent(event=event):
                    yield _chunk(event)
                case sdk.RateLimitEvent(rate_limit_info=limit):
                    pass
                case sdk.AssistantMessage(error=kind):
                    pass
                case sdk.ResultMessage(is_error=True):
                    raise self._failure(report, kind, limit)

    def _failure(
        self, result: sdk.ResultMessage, kind: str | None, limit: sdk.RateLimitInfo | None
    ) -> Exception:
        if kind == "rate_limit" and limit and limit.status == "rejected":
            return QuotaSpent(self.who, limit.resets_at)
        if kind == "authentication_failed" and not self.endpoint.key:
            return self.not_signed_in()
        said = result.result or " ".join(result.errors or ())
        is_too_long = result.terminal_reason in ("prompt_too_long", "blocking_limit")
        return ProgramError(said, 413 if is_too_long else result.api_error_status, kind)

    @classmethod
    def list_models(cls, endpoint: Endpoint) -> list[ModelInfo]:
        model = cls(endpoint, "default")

        async def listed(scratch: Path) -> list[Wire]:
            about = None
            async with sdk.ClaudeSDKClient(model._options(scratch)) as client:
                about = await client.get_server_info()
            return (about or {}).get("models", [])

        try:
            with scratch_folder() as scratch:
                names = [each["value"] for each in asyncio.run(listed(Path(scratch)))]
        except sdk.ClaudeSDKError as error:
            raise explain(error, endpoint, "Claude Code", model.timeout) from error
        return [ModelInfo(name) for name in names]


def _tool(function: Wire) -> sdk.SdkMcpTool[Any]:
    async def refuse(_: Wire) -> Wire:
        return {"content": [], "is_error": True}

    schema = {"type": "object", "properties": {}, **function.get("parameters", {})}
    return sdk.SdkMcpTool(function["name"], function.get("description", ""), schema, refuse)


def _turns(messages: list[Wire]) -> list[Wire]:
    """The messages in Anthropic's form, where roles alternate and results are the user's."""
    spoken = [each for each in messages if _blocks(each)]
    by_role = groupby(spoken, lambda each: "assistant" if each["role"] == "assistant" else "user")
    return [
        {"role": role, "content": [block for each in group for block in _blocks(each)]}
        for role, group in by_role
    ]


def _blocks(message: Wire) -> list[Wire]:
    blocks = [*map(_block, parts_of(message))]
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": blocks}]
    for call in message.get("tool_calls", ()):
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    return blocks


def _block(part: Wire) -> Wire:
    if part["type"] == "text":
        return {"type": "text", "text": part["text"]}
    kind, _, data = part["image_url"]["url"].removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}


async def _frame(turn: Wire, **flags: bool) -> AsyncIterator[Wire]:
    yield {"type": turn["role"], "message": turn, "parent_tool_use_id": None, **flags}


def _chunk(event: Wire) -> AIMessageChunk:
    match event:
        case {"content_block": {"type": "tool_use", "id": call_id, "name": name}}:
            return call_chunk(event["index"], call_id, name, "")
        case {"delta": {"partial_json": piece}}:
            return call_chunk(event["index"], None, None, piece)
        case {"delta": {"text": text}}:
            return text_chunk(text)
        case {"delta": {"thinking": text}}:
            return reasoning_chunk(text)
    return AIMessageChunk(content=[])


def _ending(reason: str | None, usage: Wire) -> AIMessageChunk:
    cached = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    inputs = usage["input_tokens"] + cached + written
    ending = _ENDINGS.get(reason, "stop") if reason else "error"
    return last_chunk(ending, inputs, usage["output_tokens"], cached, written)
