"""The main, fast and deep models, each with its retries and its own list of fallbacks."""

import asyncio
import logging
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from ..config.errors import ContextOverflowError, ModelError, SettingsError
from ..config.outside import Served
from ..config.settings import Endpoint, ModelSettings, Settings
from .chat import Answer, ChatModel, Delta, Request, TransientModelError, Usage, ignore_delta
from .local import LocalModel
from .providers import OPENAI_URL, PROVIDERS
from .tokens import count_tokens

log = logging.getLogger(__name__)

FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 60
_SMALLEST_CONTEXT = 1024
_PLACE = set(Served.model_fields)

Meter = Callable[[str, Usage], None]
"""Told the purpose and the cost of each answer."""


class Tier:
    def __init__(self, models: Sequence[ChatModel], meter: Meter) -> None:
        self.models, self._meter = models, meter
        self.context_tokens = models[0].context_tokens
        """Shrinks when a server turns out to have less than was assumed."""
        self.is_local = isinstance(models[0], LocalModel)

    async def complete(
        self, request: Request, purpose: str, on_delta: Delta = ignore_delta
    ) -> Answer:
        failures: list[ModelError] = []
        for model in self.models:
            if failures:
                log.warning("%s Falling back to %s.", failures[-1], model.name)
            try:
                answer = await _seeing_if_able(model, request, on_delta)
            except ContextOverflowError:
                refused = min(self.context_tokens, request.estimated_tokens)
                self.context_tokens = max(_SMALLEST_CONTEXT, refused * 3 // 4)
                raise
            except ModelError as error:
                failures.append(error)
                continue
            written = answer.text + "".join(call.arguments for call in answer.tool_calls)
            usage = answer.usage or Usage(
                model.name, request.estimated_tokens, count_tokens(written), reported=False
            )
            await asyncio.to_thread(self._meter, purpose, usage)
            return replace(answer, usage=usage)
        raise ModelError(" ".join(map(str, failures))) from failures[-1]


async def _seeing_if_able(model: ChatModel, request: Request, on_delta: Delta) -> Answer:
    """Servers have no common way to say that a model is blind, so any refusal is taken for it."""
    try:
        return await _with_retries(model, request, on_delta)
    except ModelError:
        if request.needs_images or not request.images:
            raise
    return await _with_retries(model, request.without_images(), on_delta)


async def _with_retries(model: ChatModel, request: Request, on_delta: Delta) -> Answer:
    started = False

    def relay(kind: Literal["text", "reasoning", "restart"], text: str) -> None:
        nonlocal started
        started = True
        on_delta(kind, text)

    attempt = 0
    while True:
        try:
            answer = await model.complete(request, relay)
            if not (answer.text or answer.tool_calls):
                raise TransientModelError(f"{model.name} gave an empty reply.")
            return answer
        except ModelError as error:
            if started:
                on_delta("restart", str(error))
                started = False
            if not isinstance(error, TransientModelError) or attempt >= model.retries:
                raise
            wait = error.retry_after or FIRST_WAIT_SECONDS * 2**attempt * random.uniform(1, 1.25)
            if wait > _LONGEST_WAIT_SECONDS:
                raise
            await asyncio.sleep(wait)
            attempt += 1


class Models:
    """An unset tier is the main model, and with no main model it is the local one."""

    def __init__(self, settings: Settings, meter: Meter) -> None:
        def tier(chosen: ModelSettings) -> Tier:
            return Tier([remote_model(each) for each in endpoints_of(chosen, settings)], meter)

        if is_configured(settings.model):
            self.main = tier(settings.model)
        else:
            self.main = Tier([LocalModel(settings.local_model)], meter)
        self.fast = tier(settings.fast_model) if is_configured(settings.fast_model) else self.main
        self.deep = tier(settings.deep_model) if is_configured(settings.deep_model) else self.main

    async def close(self) -> None:
        for tier in {self.main, self.fast, self.deep}:
            for model in tier.models:
                await model.close()


def is_configured(endpoint: Endpoint) -> bool:
    return bool(endpoint.name or endpoint.base_url or endpoint.api_key)


def endpoints_of(tier: ModelSettings, settings: Settings) -> list[Endpoint]:
    """The tier's own model, then its fallbacks."""
    first = _inherit(tier, settings.model)
    return [first, *(_inherit(fallback, first) for fallback in tier.fallbacks)]


def endpoint_of(served: Served, settings: Settings) -> Endpoint:
    return _inherit(
        Endpoint(**served.model_dump(exclude_unset=True, include=_PLACE)), settings.model
    )


def model_name(endpoint: Endpoint) -> str:
    url = (endpoint.base_url or OPENAI_URL).rstrip("/")
    usual = next((each.model for each in PROVIDERS.values() if each.base_url == url), None)
    if not (name := endpoint.name or usual):
        raise SettingsError(
            f"Name the model to use at {url}: set model.name, or run `everthread setup`."
        )
    if url == OPENAI_URL and not endpoint.api_key:
        # Or a forgotten base_url would send the owner's memories to OpenAI.
        raise SettingsError(
            f"{name} has neither a base_url nor an api_key. Run `everthread setup`."
        )
    return name


async def try_model(endpoint: Endpoint) -> None:
    """Raises ModelError unless the model answers."""
    model = remote_model(endpoint)
    try:
        await _with_retries(model, Request([{"role": "user", "content": "Say OK."}]), ignore_delta)
    finally:
        await model.close()


def remote_model(endpoint: Endpoint) -> ChatModel:
    from .remote import RemoteModel

    return RemoteModel(endpoint, model_name(endpoint))


def _inherit(endpoint: Endpoint, parent: Endpoint) -> Endpoint:
    """A model that names no other server is on its parent's. A key never goes to another server."""
    if endpoint.base_url not in (None, parent.base_url):
        return endpoint
    shared = ("name", "base_url", "api_key", "timeout_seconds", "retries")
    unset = (key for key in shared if key not in endpoint.model_fields_set)
    return endpoint.model_copy(update={key: getattr(parent, key) for key in unset})
