"""`everthread setup`: connects a chat model."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from ..config.errors import EverthreadError, InputError
from ..config.models import PROGRAMS
from .command import Commands, CurrentHome
from .output import Report, is_interactive, presenters, table, tell

if TYPE_CHECKING:
    from ..agent.model_setup import ConnectedModel, Server
    from ..models.catalog import ModelInfo

app = Commands()

_MODELS_SHOWN = 15


@app.command()
def setup(
    home: CurrentHome,
    provider: Annotated[
        str | None,
        typer.Option(
            help="openai, anthropic, gemini, openrouter, deepseek, ollama, llama.cpp, "
            "claude-code, codex or other."
        ),
    ] = None,
    base_url: Annotated[str | None, typer.Option(help="The server, if not the usual one.")] = None,
    model: Annotated[str | None, typer.Option(help="By default, the suggested one.")] = None,
    fast_model: Annotated[
        str | None, typer.Option(help="For background work: a name, or `none`.")
    ] = None,
    api: Annotated[
        str | None,
        typer.Option(help="chat, responses, messages, gemini, ollama, claude-code or codex."),
    ] = None,
    header: Annotated[
        list[str] | None, typer.Option(help="`Name: value`, sent with every request.")
    ] = None,
    key_stdin: Annotated[
        bool, typer.Option("--key-stdin", help="Read the key from standard input.")
    ] = False,
    list_only: Annotated[
        bool, typer.Option("--list", help="Show the server's chat models, and save nothing.")
    ] = False,
) -> Report:
    """Choose a chat model from those that its server lists, try it, and save it."""
    key = sys.stdin.readline().strip() if key_stdin else None
    server = _reach(provider, base_url, key, api, header or [], bool(model))
    if list_only:
        from ..agent.model_setup import NO_MODELS

        if not server.chat_models:
            raise InputError(NO_MODELS)
        return server.chat_models, _models_table(server.chat_models)
    connected = _connect(home, server, model, fast_model)
    text = f"{connected.summary}\nSaved in {home.config}. If Everthread is running, restart it."
    return {**vars(connected), "config": home.config}, text


@app.command()
def plans(
    home: CurrentHome,
    use: Annotated[str | None, typer.Option(help="Switch to the account of this name.")] = None,
) -> Report:
    """Your Claude Code or Codex accounts, the one in use first."""
    from ..config.loading import load_settings
    from ..models.plan_accounts import PlanAccounts

    accounts = PlanAccounts.managed_in(home, load_settings(home).model)
    if use:
        accounts.use(use)
    listed = accounts.all()
    return listed, presenters.plans(listed)


def offer_a_model(home: CurrentHome) -> None:
    """In a terminal with no model set, ask before anything large is downloaded or loaded."""
    from ..config.loading import load_settings
    from ..models.local import download_size
    from ..models.tiers import is_configured

    settings = load_settings(home)
    if is_configured(settings.model) or not is_interactive():
        return
    if "name" in settings.local_model.model_fields_set:  # Chosen before.
        return
    size = download_size(settings.local_model.name)
    local = (
        f"{settings.local_model.name} ({f'a {size} download' if size else 'already downloaded'})"
    )
    tell("No chat model is set.")
    choices = {
        "setup": "connect one now: an API key, Claude Code, Codex, Ollama or llama.cpp",
        "local": f"use the small, weak {local}",
    }
    if _choose(choices) == "setup":
        tell(_connect(home, _reach(None, None, None, None, []), None, None).summary)
    else:
        from ..config.editing import update_settings

        update_settings(home, {"local_model.name": settings.local_model.name})


def _reach(
    choice: str | None,
    url: str | None,
    key: str | None,
    api: str | None,
    headers: Sequence[str],
    has_model: bool = False,
) -> "Server":
    from ..agent.model_setup import Server
    from ..models.providers import OTHER, PROVIDERS

    asking = is_interactive()
    choice = choice or (api if api in PROGRAMS else None)
    if not choice and not url and asking:
        choice = _choose({each: provider.title for each, provider in PROVIDERS.items()})
    if not (choice or url) or (choice := (choice or "other").lower()) not in PROVIDERS:
        raise InputError(f"Give --provider, one of {', '.join(PROVIDERS)}; or --base-url.")
    provider = PROVIDERS[choice]
    asks_url = asking and not url and not provider.needs_key and choice not in PROGRAMS
    asks_key = asking and key is None and (provider.needs_key or provider is OTHER)
    if provider.needs_key and not (key or asks_key):
        raise InputError(
            f"{provider.title} needs a key. Type it in a terminal, or use --key-stdin."
        )
    if not (asks_url or asks_key):
        return Server.reach(choice, url, key, api, headers)
    while True:
        if asks_url:
            url = typer.prompt("Server", default=url or provider.base_url or None, err=True)
        if asks_key:
            key = typer.prompt(
                "API key (hidden)", default="", show_default=False, hide_input=True, err=True
            )
        try:
            server = Server.reach(choice, url, key, api, headers)
        except EverthreadError as error:
            tell(str(error))
            continue
        # A key may be allowed to chat and not to list, so a named model is tried all the same.
        if not server.failure or has_model:
            return server
        tell(f"{server.failure.cause} Try again, or press Ctrl-C.")
        # The address may be the fault, also where it was given as an option.
        asks_url = asks_url or bool(url)


def _connect(
    home: CurrentHome, server: "Server", name: str | None, fast: str | None
) -> "ConnectedModel":
    from ..agent.model_setup import connect_model, separate_fast_model

    asking = is_interactive()
    if not name and asking:
        if listed := server.chat_models:
            tell(_models_table(listed[:_MODELS_SHOWN]))
        if len(listed) > _MODELS_SHOWN:
            tell(f"`everthread setup --list` shows all {len(listed)}.")
        name = typer.prompt("Model", default=server.suggestion, err=True)
    name = name or server.suggestion
    may_suggest = not (fast or separate_fast_model(home))
    if may_suggest and (fast := server.fast_suggestion(name)) and asking:
        fast = typer.prompt("Cheap model for background work, or none", default=fast, err=True)
    if asking:
        tell(f"Trying {name}…")
    return connect_model(home, server, name, fast)


def _models_table(models: Sequence["ModelInfo"]) -> str:
    rows = ((each.name, each.summary) for each in models)
    return table(("model", "as its server describes it"), rows)


def _choose(choices: dict[str, str]) -> str:
    names = list(choices)
    for number, description in enumerate(choices.values(), 1):
        tell(f"  {number}. {description}")
    while not 1 <= (number := typer.prompt("Choose", type=int, default=1, err=True)) <= len(names):
        tell(f"Type a number from 1 to {len(names)}.")
    return names[number - 1]
