"""Codex, through the SDK's client of its app server."""

import asyncio
import json
import os
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from langchain_core.messages import AIMessageChunk
from openai_codex.client import CodexClient, CodexConfig, default_codex_home
from openai_codex.errors import CodexError
from openai_codex.models import Notification, UnknownNotification
from pydantic import BaseModel

from ...config.errors import ModelError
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

_SWITCHED_OFF = (
    "apps",
    "browser_use",
    "computer_use",
    "goals",
    "hooks",
    "image_generation",
    "incremental_tools",
    "memories",
    "multi_agent",
    "plugins",
    "shell_snapshot",
    "shell_tool",
    "skill_search",
    "sleep_tool",
    "tool_suggest",
    "unbounded_connection_retries",
    "unified_exec",
    "view_image",
)
_SETTINGS = {
    "analytics": {"enabled": False},
    "features": dict.fromkeys(_SWITCHED_OFF, False),
    "include_environment_context": False,
    "include_permissions_instructions": False,
    "model_provider": "everthread",
    "project_doc_max_bytes": 0,
    "skills": {"include_instructions": False, "bundled": {"enabled": False}},
    "tools": {"experimental_request_user_input": {"enabled": False}},
    "web_search": "disabled",
}
# Codex's own entry for a model would wrap our tools in a script runner, and cut their results.
_CATALOGUE_ENTRY = {
    "base_instructions": "",
    "display_name": "",
    "experimental_supported_tools": [],
    "input_modalities": ["text", "image"],
    "priority": 1,
    "shell_type": "disabled",
    "support_verbosity": False,
    "supported_in_api": True,
    "supported_reasoning_levels": [],
    "truncation_policy": {"mode": "tokens", "limit": 1_000_000},
    "visibility": "list",
}
_STATUSES = {
    "badRequest": 400,
    "contextWindowExceeded": 413,
    "internalServerError": 500,
    "modelNotFound": 404,
    "rateLimitExceeded": 429,
    "serverOverloaded": 503,
    "unauthorized": 401,
}
# Codex refuses or drops tools of these names, so they go by an alias.
_RESERVED_NAME = re.compile(r"mcp|mcp__.*|exec_command|shell_command|write_stdin")
_KEY_VARIABLE = "EVERTHREAD_CODEX_KEY"


class _UnansweringClient(CodexClient):
    """Leaves Codex's requests open: given a tool's result, it would ask the model again."""

    def _write_message(self, payload: Any) -> None:
        if "method" in payload:
            super()._write_message(payload)


class CodexModel(ProgramModel):
    """Puts the conversation into a new, unsaved Codex thread, and reads one response."""

    sign_in = "codex -c cli_auth_credentials_store=file login"
    folder_variable = "CODEX_HOME"

    async def run(
        self, system: str, messages: list[Wire], tools: Sequence[Wire], scratch: Path
    ) -> AsyncGenerator[AIMessageChunk]:
        catalogue = scratch / "models.json"
        catalogue.write_text(json.dumps({"models": [{**_CATALOGUE_ENTRY, "slug": self.name}]}))
        client = self._client(scratch, model_catalog_json=str(catalogue))
        client.start()
        try:
            turn = await asyncio.to_thread(self._begin, client, system, messages, tools)
            names = {_alias(each["name"]): each["name"] for each in tools}
            calls = 0
            while True:
                told = await asyncio.to_thread(client.next_turn_notification, turn)
                match told.method, _fields(told):
                    case "item/agentMessage/delta", {"delta": text}:
                        yield text_chunk(text)
                    case "item/reasoning/summaryTextDelta", {"delta": text}:
                        yield reasoning_chunk(text)
                    case "rawResponseItem/completed", {"item": {"type": "function_call"} as call}:
                        name = names.get(call["name"], call["name"])
                        yield call_chunk(calls, call["call_id"], name, call["arguments"])
                        calls += 1
                    case "rawResponse/completed", response:
                        yield _ending(response.get("usage") or {})
                        return
                    case "error", {"error": error}:
                        yield await asyncio.to_thread(self._early_ending, client, error)
                        return
                    case "turn/completed", _:
                        return
        finally:
            await asyncio.shield(asyncio.to_thread(client.close))

    def _client(self, scratch: Path, **settings: str) -> CodexClient:
        """Codex in a home of its own, which keeps the owner's settings and logs out of it.

        A link lets it read and renew its sign-in where that lies.
        """
        endpoint = self.endpoint
        provider: Wire = {
            "name": "OpenAI",
            "request_max_retries": 0,
            "stream_max_retries": 0,
            "stream_idle_timeout_ms": int(self.timeout * 2000),  # Our own limit comes first.
        }
        env = {
            **program_environment(endpoint, "CODEX_CA_CERTIFICATE"),
            self.folder_variable: str(scratch),
        }
        if self.url:
            provider["base_url"] = self.url
        for number, (name, value) in enumerate(endpoint.plain_headers.items()):
            env[variable := f"EVERTHREAD_CODEX_HEADER_{number}"] = value
            provider.setdefault("env_http_headers", {})[name] = variable
        if endpoint.key:
            provider["env_key"], env[_KEY_VARIABLE] = _KEY_VARIABLE, endpoint.key
        else:
            provider["requires_openai_auth"] = True
            self._link_sign_in(scratch)
        config = {**_SETTINGS, **settings, "model_providers": {"everthread": provider}}
        (scratch / "config.toml").write_text(tomlkit.dumps(config), encoding="utf-8")
        return _UnansweringClient(CodexConfig(cwd=str(scratch), env=env))

    def _link_sign_in(self, scratch: Path) -> None:
        folder = self.account_folder or os.environ.get(self.folder_variable) or default_codex_home()
        if not (kept := Path(folder, "auth.json").absolute()).exists():
            raise self.not_signed_in()
        try:
            (scratch / "auth.json").symlink_to(kept)
        except OSError as error:
            raise ModelError(
                f"Codex cannot be shown its sign-in: {error.strerror}.",
                "On Windows, links need Developer Mode.",
            ) from error

    def _begin(
        self, client: CodexClient, system: str, messages: list[Wire], tools: Sequence[Wire]
    ) -> str:
        client.initialize()
        thread: Wire = {
            "model": self.name,
            "baseInstructions": system,
            "dynamicTools": [*map(_tool, tools)],
            "environments": [],
            "ephemeral": True,
            "approvalPolicy": "never",
            "sandbox": "read-only",
            "experimentalRawEvents": True,
        }
        thread_id = client.thread_start(thread).thread.id
        items: Any = [item for each in messages for item in _items(each)]
        history = {"threadId": thread_id, "items": items}
        client.request("thread/inject_items", history, response_model=_Acknowledgement)
        return client.turn_start(thread_id, [], {"effort": self.endpoint.reasoning_effort}).turn.id

    def _early_ending(self, client: CodexClient, error: Wire) -> AIMessageChunk:
        """The end of a reply that was cut or filtered. Any other error is raised."""
        said, kind = error["message"], error.get("codexErrorInfo")
        if found := re.search(r"reason: (max_output_tokens|content_filter)", said):
            return last_chunk("length" if found[1] == "max_output_tokens" else found[1])
        if isinstance(kind, dict):
            status = next(iter(kind.values())).get("httpStatusCode")
        elif kind and kind.endswith(("usageLimitExceeded", "SpendLimitExceeded")):
            raise QuotaSpent(self.who, _reset_time(client))
        else:
            status = _STATUSES.get(kind or "")
        if status == 401 and not self.endpoint.key:
            raise self.not_signed_in()
        with suppress(ValueError, LookupError, TypeError):  # A 400 comes as its bare body.
            body = json.loads(said)["error"]
            raise ProgramError(body["message"], status or 400, body.get("code"))
        raise ProgramError(said, status)

    @classmethod
    def list_models(cls, endpoint: Endpoint) -> list[ModelInfo]:
        model = cls(endpoint, "")
        try:
            with scratch_folder() as scratch, model._client(Path(scratch)) as client:
                client.initialize()
                return [ModelInfo(each.model) for each in client.model_list().data]
        except CodexError as error:
            raise explain(error, endpoint, "Codex", model.timeout) from error


class _Acknowledgement(BaseModel):
    """A response that holds nothing."""


def _fields(told: Notification) -> Wire:
    if isinstance(told.payload, UnknownNotification):
        return told.payload.params
    return told.payload.model_dump(mode="json", by_alias=True)


def _reset_time(client: CodexClient) -> float | None:
    """When the windows that are full open again. Codex tells that just before the error."""
    client.close()  # So that the notifications end.
    resets = []
    with suppress(CodexError):
        while told := client.next_notification():
            limits = _fields(told).get("rateLimits") or {}
            windows = filter(None, (limits.get("primary"), limits.get("secondary")))
            resets += (each["resetsAt"] for each in windows if each["usedPercent"] >= 100)
    return max(filter(None, resets), default=None)


def _alias(name: str) -> str:
    return f"_{name}" if _RESERVED_NAME.fullmatch(name) else name


def _tool(function: Wire) -> Wire:
    return {
        "type": "function",
        "name": _alias(function["name"]),
        "description": function.get("description", ""),
        "inputSchema": function.get("parameters", {"type": "object"}),
    }


def _items(message: Wire) -> list[Wire]:
    """A message as items of the Responses API."""
    role = "developer" if message["role"] == "system" else message["role"]
    kind = "output_text" if role == "assistant" else "input_text"
    parts = [
        {"type": kind, "text": each["text"]}
        if each["type"] == "text"
        else {"type": "input_image", "image_url": each["image_url"]["url"]}
        for each in parts_of(message)
    ]
    if role == "tool":
        output = message["content"] if isinstance(message["content"], str) else parts
        return [
            {"type": "function_call_output", "call_id": message["tool_call_id"], "output": output}
        ]
    said: list[Wire] = [{"type": "message", "role": role, "content": parts}] if parts else []
    for call in message.get("tool_calls", ()):
        asked = {**call["function"], "name": _alias(call["function"]["name"])}
        said.append({"type": "function_call", "call_id": call["id"], **asked})
    return said


def _ending(usage: Wire) -> AIMessageChunk:
    names = ("inputTokens", "outputTokens", "cachedInputTokens", "cacheWriteInputTokens")
    return last_chunk("stop", *(usage.get(name) or 0 for name in names))
