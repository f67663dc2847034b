"""The main, fast and deep models, each with its retries and its own list of fallbacks."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ..config.errors import ContextOverflowError, ModelError
from ..config.models import SERVER_SECRETS, SERVER_TRAITS, Endpoint, ModelSettings
from ..config.sections import Served
from ..config.settings import Settings
from .chat import Answer, ChatModel, Delta, Meter, Request, Usage, ignore_delta
from .local import LocalModel
from .providers import is_same_server, program_of
from .registry import remote_model
from .retrying import RetryingModel

log = logging.getLogger(__name__)

_SMALLEST_CONTEXT = 1024
_GUESS_SECONDS = 3600
_PLACE = set(Served.model_fields)


class Tier:
    """A model and its fallbacks, behind the meter."""

    def __init__(self, models: Sequence[ChatModel], meter: Meter) -> None:
        self.models, self._meter = models, meter
        self.is_local = isinstance(models[0], LocalModel)
        self._retrying = [RetryingModel(model) for model in models]
        self._shrunk_to, self._shrunk_until = 0, 0.0

    @property
    def context_tokens(self) -> int:
        """Less than the first model's while a server has proved to take less."""
        is_shrunk = time.monotonic() < self._shrunk_until
        return self._shrunk_to if is_shrunk else self.models[0].context_tokens

    def shrink(self, tokens: int, *, is_certain: bool) -> None:
        """Write prompts for a smaller context: from now on if it is certain, else for an hour."""
        self._shrunk_to = max(_SMALLEST_CONTEXT, min(self.context_tokens, tokens))
        self._shrunk_until = math.inf if is_certain else time.monotonic() + _GUESS_SECONDS

    def unshrink(self) -> None:
        self._shrunk_until = 0.0

    async def prepare(self) -> None:
        """Learn the first model's size and abilities. If it is down, `complete` will say so."""
        with suppress(ModelError):
            await self.models[0].prepare()

    async def complete(
        self, request: Request, purpose: str, on_delta: Delta = ignore_delta
    ) -> Answer:
        """Ask the first model that answers. All requests come here, so none misses the budget."""
        estimate = Usage(self.models[0].name, request.estimated_tokens, 0, reported=False)
        async with self._meter.spending(purpose, estimate) as charge:
            answer = await self._first_answer(request, on_delta)
            charge.usage = answer.usage or answer.estimated_usage(request)
        return replace(answer, usage=charge.usage)

    async def _first_answer(self, request: Request, on_delta: Delta) -> Answer:
        failures: list[ModelError] = []
        for model, retrying in zip(self.models, self._retrying, strict=True):
            if failures:
                news = f"{failures[-1].cause} Falling back to {model.name}."
                on_delta("notice", news)
                if on_delta is ignore_delta:
                    log.warning(news)
            try:
                return await retrying.complete(request, on_delta)
            except ContextOverflowError:
                refused = min(self.context_tokens, request.estimated_tokens)
                self.shrink(refused * 3 // 4, is_certain=not failures)
                raise
            except ModelError as error:
                failures.append(error)
        # It is of the first model's kind, since that is the one that the next request goes to.
        failures[0].args = (" ".join(map(str, failures)),)
        raise failures[0]


class Models:
    """The three tiers. An unset one is the main model, and with no main model the local one."""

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
    return bool(endpoint.name or endpoint.base_url or endpoint.api_key or program_of(endpoint))


def endpoints_of(tier: ModelSettings, settings: Settings) -> list[Endpoint]:
    """The tier's own model, then its fallbacks."""
    first = _inherit(tier, settings.model)
    return [first, *(_inherit(fallback, first) for fallback in tier.fallbacks)]


def endpoint_of(served: Served, settings: Settings) -> Endpoint:
    return _inherit(
        Endpoint(**served.model_dump(exclude_unset=True, include=_PLACE)), settings.model
    )


def _inherit(endpoint: Endpoint, parent: Endpoint) -> Endpoint:
    """The endpoint on its parent's server, unless it names another. No key goes to another."""
    if endpoint.base_url not in (None, parent.base_url):
        return endpoint
    shared = ("name", "base_url", "timeout_seconds", "retries", "accounts")
    shared += (*SERVER_SECRETS, *SERVER_TRAITS)
    unset = (key for key in shared if key not in endpoint.model_fields_set)
    heir = endpoint.model_copy(update={key: getattr(parent, key) for key in unset})
    # With no address, another protocol or provider means that provider's own server.
    is_elsewhere = not is_same_server(heir, parent) or (
        endpoint.provider not in (None, parent.provider) and not endpoint.base_url
    )
    return endpoint if is_elsewhere else heir
