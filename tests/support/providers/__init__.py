"""Strict stand-ins for the model providers, written from their SDKs and documentation.

Each is scripted like `scripted.ScriptedModel`, and refuses what its provider refuses.
"""

from providers.base import Asked, Model, StrictServer
from providers.chat import ChatServer
from providers.chat_flavours import DeepSeek, OpenRouter
from providers.gemini import Gemini
from providers.messages import Anthropic
from providers.ollama import Ollama
from providers.responses import OpenAI

__all__ = [
    "Anthropic",
    "Asked",
    "ChatServer",
    "DeepSeek",
    "Gemini",
    "Model",
    "Ollama",
    "OpenAI",
    "OpenRouter",
    "StrictServer",
]
