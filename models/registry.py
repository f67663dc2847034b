"""Builds the model that an endpoint names, from the table of protocols behind `model.api`."""

import pkgutil
import shlex
import sys
from typing import TYPE_CHECKING

from ..config.errors import SettingsError, one_line
from ..config.models import Endpoint
from ..config.plugins import resolve
from .providers import api_of, model_name, program_of

if TYPE_CHECKING:
    from .remote import RemoteModel

# By import path, since each one's package takes a second or more to import.
APIS = {
    "chat": "chat_completions:ChatCompletionsModel",
    "responses": "responses:ResponsesModel",
    "messages": "messages:MessagesModel",
    "gemini": "gemini:GeminiModel",
    "ollama": "ollama:OllamaModel",
    "claude-code": "claude_code:ClaudeCodeModel",
    "codex": "codex:CodexModel",
}


def model_class(endpoint: Endpoint) -> "type[RemoteModel]":
    """The class that speaks the endpoint's protocol: one of ours, or a plug-in's."""
    found = resolve(api_of(endpoint), "providers", APIS)
    if not isinstance(found, str):
        return found
    try:
        return pkgutil.resolve_name(f"{__package__}.apis.{found}")
    except ModuleNotFoundError as error:
        if not (extra := program_of(endpoint)):
            raise
        # Another Python's pip would not find Everthread installed, and would look for it by name.
        command = shlex.join([sys.executable, "-m", "pip", "install", f"everthread[{extra}]"])
        raise SettingsError(
            f"{extra} needs its maker's SDK. Install it with `{command}`."
        ) from error


def remote_model(endpoint: Endpoint) -> "RemoteModel":
    name = model_name(endpoint)
    try:
        return model_class(endpoint)(endpoint, name)
    except ValueError as error:  # Such as a proxy in the environment that no client can use.
        raise SettingsError(f"{name} cannot be set up: {one_line(error)}.") from error
