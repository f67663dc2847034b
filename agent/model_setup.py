"""Connects a chat model: lists a server's models, proves the chosen ones, and saves them."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ..config.editing import update_settings
from ..config.errors import EverthreadError, InputError, ModelError, ModelNotFound, RequestRefused
from ..config.health import Check
from ..config.loading import read_file, validate
from ..config.models import PROGRAMS, Endpoint
from ..config.paths import Home
from ..config.settings import Settings
from ..models.catalog import ModelInfo, best_first, is_ollama, suggest
from ..models.plan_accounts import PlanAccounts
from ..models.probe import ProbeResult, probe_model
from ..models.providers import OTHER, PROVIDERS, api_of, is_same_server, model_name, provider_of
from ..models.registry import model_class
from ..models.tiers import endpoints_of, is_configured

NO_MODELS = (
    "The server lists no model that can chat. Check the provider and the address, load a model "
    "there (for Ollama, `ollama pull NAME`), or give its name."
)
NO_FAST_MODEL = "none"
_NAMES_SHOWN = 8
_SMALL_CONTEXT = 16_000
# What was tuned for one model can break the next.
_OF_ONE_MODEL = ("max_tokens", "reasoning_effort", "temperature", "extra_body", "prices")


@dataclass(frozen=True)
class ModelDraft:
    """The settings of a model that is being set up. Those that are None are left unset."""

    base_url: str | None
    api_key: str | None = field(repr=False)
    api: str | None
    provider: str | None = None
    headers: dict[str, str] | None = field(default=None, repr=False)
    name: str | None = None
    context_tokens: int | None = None
    tools: bool | None = None
    accounts: dict[str, str] | None = None

    @property
    def endpoint(self) -> Endpoint:
        return _endpoint(vars(self))


@dataclass(frozen=True)
class Server:
    """A server's list of models, with the settings that reach it."""

    settings: ModelDraft
    models: list[ModelInfo]
    failure: ModelError | None = None
    """Why it gave no list. A key may be allowed to chat and not to list."""

    @classmethod
    def reach(
        cls,
        choice: str,
        url: str | None = None,
        key: str | None = None,
        api: str | None = None,
        headers: Sequence[str] = (),
    ) -> "Server":
        """Ask a server for its models. Each of `headers` is written as `Name: value`."""
        if not (provider := PROVIDERS.get(choice)):
            raise InputError(f"Choose a provider: one of {', '.join(PROVIDERS)}.")
        api = choice if choice in PROGRAMS else api
        if not (url := url or provider.base_url or None) and api not in PROGRAMS:
            raise InputError("Give the server's address, such as http://localhost:8000/v1.")
        if provider.needs_key and not key:
            raise InputError(f"{provider.title} needs a key.")
        settings = ModelDraft(url, key or None, api)
        by_address = provider_of(settings.endpoint)
        if provider not in (OTHER, by_address):
            settings = replace(settings, provider=choice)
        elif by_address is OTHER and is_ollama(settings.endpoint):
            settings = replace(settings, provider="ollama")
        settings = replace(settings, headers=dict(map(_header, headers)) or None)
        endpoint = settings.endpoint
        try:
            return cls(settings, model_class(endpoint).list_models(endpoint))
        except ModelError as error:
            return cls(settings, [], error)

    @property
    def chat_models(self) -> list[ModelInfo]:
        if self.failure:
            raise self.failure
        return best_first(self.models)

    @property
    def suggestion(self) -> str | None:
        """A listed model that can chat, if there is one."""
        first = next((each.name for each in self.chat_models), None)
        return suggest(self.models, provider_of(self.settings.endpoint).main) or first

    def fast_suggestion(self, main: str | None) -> str | None:
        """A cheap model for background work, if the server lists one besides `main`."""
        found = suggest(self.models, provider_of(self.settings.endpoint).fast)
        return found if found != main else None


@dataclass(frozen=True)
class ConnectedModel:
    """What `connect_model` saved."""

    model: str
    api: str
    context_tokens: int
    tools: bool
    fast_model: str | None
    notes: list[str]

    @property
    def summary(self) -> str:
        return "\n".join([f"{self.model} answers.", *self.notes])


def connect_model(home: Home, server: Server, name: str | None, fast: str | None) -> ConnectedModel:
    """Try the main model and the fast one, and save them.

    Nothing is saved unless the main model answers. A fast model that does not is left out.
    With no `fast`, that setting stays as it is. `NO_FAST_MODEL` unsets it.
    """
    if not name:
        raise InputError(NO_MODELS)
    before = read_file(home.config)
    old = before.get("model", {})
    size = old.get("context_tokens") if old.get("name") == name else None
    if old and is_same_server(_endpoint(old), server.settings.endpoint):
        server = replace(server, settings=replace(server.settings, accounts=old.get("accounts")))
    main, proof = _probe_choice(server.settings, server.models, name, size)
    notes = [proof.note, proof.size, *_warnings(server.models, name, proof.context_tokens)]
    changes = {f"model.{key}": value for key, value in vars(main).items()}
    if size and size != main.context_tokens:
        notes.append(f"model.context_tokens was {size}, and is now the server's.")
    stale = [f"model.{key}" for key in _OF_ONE_MODEL if key in old]
    if stale and old.get("name") != name:
        changes |= dict.fromkeys(stale)
        notes.append(f"These were the last model's, and are unset: {', '.join(stale)}.")
    for key, kept in _left_on_old_server(before, main.endpoint):
        changes[key] = kept
        notes.append(f"{key} named a model on the old server, which was taken out.")
    if fast == NO_FAST_MODEL:
        changes["fast_model"] = fast = None
    elif fast:
        try:
            cheap, _ = _probe_choice(replace(server.settings, api=main.api), server.models, fast)
        except EverthreadError as error:
            notes.append(f"{name} will do the background work too: {error}")
            fast = None
        else:
            own = {"name": fast, "context_tokens": cheap.context_tokens, "tools": cheap.tools}
            changes["fast_model"] = {key: each for key, each in own.items() if each is not None}
            notes.append(f"{fast} will do the background work on memory, which costs less.")
    update_settings(home, changes)
    api = api_of(main.endpoint)
    return ConnectedModel(name, api, proof.context_tokens, proof.has_tools, fast, notes)


def separate_fast_model(home: Home) -> str | None:
    """A fast model on a server of its own, which no suggestion should take the place of."""
    fast = read_file(home.config).get("fast_model", {})
    return fast.get("name", "the one that is set") if "base_url" in fast else None


def plan_accounts(settings: Settings) -> PlanAccounts:
    """The main model's accounts with Claude Code or Codex."""
    return PlanAccounts(settings.model)


def check_models(settings: Settings) -> Iterator[Check]:
    """For `doctor`: each model of each tier, against its server's list and with a real round."""
    if not is_configured(settings.model):
        yield Check(
            "model", "note", "none is set, so a weak local one answers. Run `everthread setup`."
        )
    for account in plan_accounts(settings).all():
        title = f"account {account.name}"
        if not account.folder.is_dir():
            yield Check(title, "fault", f"{account.folder} is missing. Sign in there first.")
        else:
            yield Check(title, "note" if account.is_resting else "ok", account.state)
    for tier in ("model", "fast_model", "deep_model"):
        if is_configured(chosen := getattr(settings, tier)):
            for place, endpoint in enumerate(endpoints_of(chosen, settings)):
                title = f"{tier} fallback {place}" if place else tier
                try:
                    yield from _check(title, endpoint)
                except EverthreadError as error:
                    yield Check(title, "fault", str(error))


def _check(title: str, endpoint: Endpoint) -> Iterator[Check]:
    name = model_name(endpoint)
    models = []
    with suppress(ModelError):  # If it matters, the round will say why.
        models = model_class(endpoint).list_models(endpoint)
    info, proof = _listed(models, name), _probe(endpoint, models)
    summary = f"{name} answers. {proof.note} {proof.size}"
    if proof.tools == "refused":
        yield Check(title, "fault", f"{name} refuses tools. Run `everthread setup` again.")
    else:
        yield Check(title, "ok" if proof.tools == "proved" else "note", summary)
    if info and info.context_tokens and info.context_tokens != proof.context_tokens:
        offered = f"the server offers {name} {info.context_tokens:,} tokens"
        yield Check(title, "note", f"{offered}; see context_tokens, or run `everthread setup`.")
    if provider_of(endpoint) is OTHER and is_ollama(endpoint):
        yield Check(
            title, "note", 'this is Ollama, which may cut prompts: set provider = "ollama".'
        )
    for warning in _warnings(models, name, proof.context_tokens):
        yield Check(title, "note", warning)


def _probe_choice(
    settings: ModelDraft, models: list[ModelInfo], name: str, size: int | None = None
) -> tuple[ModelDraft, ProbeResult]:
    """The model's settings, as its server describes it and as it has proved to work.

    `size` is the context to keep if the server gives none.
    """
    # A server with only one model, as llama.cpp, takes any name for it.
    info = _listed(models, name) or (models[0] if len(models) == 1 else ModelInfo(name))
    if info.context_tokens:
        size = max(info.context_tokens, 1024)
    tools = False if info.tools is False else None
    settings = replace(settings, name=name, context_tokens=size, tools=tools)
    settings, proof = _probe_protocols(settings, models)
    return replace(settings, tools=None if proof.has_tools else False), proof


def _probe_protocols(
    settings: ModelDraft, models: list[ModelInfo]
) -> tuple[ModelDraft, ProbeResult]:
    """Probe it, over the Responses API too if an unknown server may be a gateway that wants it."""
    endpoint = settings.endpoint
    if endpoint.api or not endpoint.tools or provider_of(endpoint) is not OTHER:
        return settings, _probe(endpoint, models)
    outcome: ProbeResult | ModelError
    try:
        outcome = _probe(endpoint, models)
    except (RequestRefused, ModelNotFound) as error:
        outcome = error
    if isinstance(outcome, ModelError) or not outcome.has_tools:
        with suppress(ModelError):
            other = replace(settings, api="responses")
            if (proof := _probe(other.endpoint, models)).has_tools:
                return other, proof
    if isinstance(outcome, ModelError):
        raise outcome
    return settings, outcome


def _probe(endpoint: Endpoint, models: list[ModelInfo]) -> ProbeResult:
    try:
        return asyncio.run(probe_model(endpoint))
    except (ModelNotFound, RequestRefused) as error:
        info = _listed(models, endpoint.name or "")
        if not (offered := best_first(models)) or (info and info.chats):
            raise
        names = ", ".join(each.name for each in offered[:_NAMES_SHOWN])
        raise type(error)(f"{error.cause} The server lists these for chat: {names}.") from error


def _warnings(models: list[ModelInfo], name: str, context_tokens: int) -> Iterator[str]:
    info = _listed(models, name)
    if models and not info:
        yield f"The server does not list {name}, and may answer with another model."
    if info and info.retires:
        yield f"The provider shuts {info.name} down ({info.retires}). Choose another before then."
    if info and info.images is False:
        yield "It cannot see images; set images.vision.name to a model that can."
    if context_tokens < _SMALL_CONTEXT:
        yield (
            f"A context of {context_tokens:,} tokens leaves little room for the conversation. "
            "If the model can take more, give it more on its server."
        )


def _left_on_old_server(before: dict[str, Any], new: Endpoint) -> Iterator[tuple[str, Any]]:
    """The settings for models that had no server but the main model's, with what stays of each."""
    old = before.get("model", {})
    if not old or is_same_server(_endpoint(old), new):
        return
    for tier in ("fast_model", "deep_model"):
        if "name" in before.get(tier, {}) and "base_url" not in before[tier]:
            yield tier, None
    fallbacks = old.get("fallbacks", [])
    if (kept := [each for each in fallbacks if "base_url" in each]) != fallbacks:
        yield "model.fallbacks", kept or None


def _header(line: str) -> tuple[str, str]:
    name, colon, value = line.partition(":")
    if not (colon and value.strip()):
        raise InputError("Write a header as `Name: value`.")
    return name.strip(), value.strip()


def _listed(models: list[ModelInfo], name: str) -> ModelInfo | None:
    named = (each for each in models if each.name in (name, f"{name}:latest"))
    return next(named, None)


def _endpoint(settings: Mapping[str, Any]) -> Endpoint:
    given = {key: value for key, value in settings.items() if value is not None}
    return validate({"model": given}, "setup").model
