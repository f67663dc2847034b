"""Connects a chat model."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from ..config.errors import InputError
from .output import JsonOption, is_interactive, report, tell
from .session import home_of

if TYPE_CHECKING:
    from ..config.paths import Home


def setup(
    context: typer.Context,
    provider: Annotated[
        str | None,
        typer.Option(help="openai, anthropic, gemini, openrouter, ollama, llama.cpp or other."),
    ] = None,
    base_url: Annotated[str | None, typer.Option(help="The server, if not the usual one.")] = None,
    model: Annotated[str | None, typer.Option(help="The model's name.")] = None,
    key_stdin: Annotated[
        bool, typer.Option("--key-stdin", help="Read the key from standard input.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Choose a chat model, try it, and save it."""
    home = home_of(context)
    key = sys.stdin.readline().strip() if key_stdin else None
    name = _connect(home, provider, base_url, model, key)
    report(
        as_json, {"model": name, "config": home.config}, f"{name} answers. Saved in {home.config}."
    )


def offer_a_model(home: "Home") -> None:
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
        "setup": "connect one now: an API key, Ollama or llama.cpp",
        "local": f"use the small, weak {local}",
    }
    if _choose(choices) == "setup":
        tell(f"{_connect(home, None, None, None, None)} answers.")
    else:
        from ..config.editing import update_settings

        update_settings(home, {"local_model.name": settings.local_model.name})


def _connect(
    home: "Home", choice: str | None, url: str | None, name: str | None, key: str | None
) -> str:
    from ..agent.connecting import CHOICES, connect_model

    asking = is_interactive()
    if not choice and not url and asking:
        choice = _choose({each: provider.title for each, provider in CHOICES.items()})
    if not (choice or url) or (choice := (choice or "other").lower()) not in CHOICES:
        raise InputError(f"Give --provider, one of {', '.join(CHOICES)}; or --base-url.")
    provider = CHOICES[choice]
    if not url and not provider.needs_key and asking:
        url = typer.prompt("Server", default=provider.base_url or None, err=True)
    if key is None and asking and (provider.needs_key or choice == "other"):
        key = typer.prompt(
            "API key (hidden)", default="", show_default=False, hide_input=True, err=True
        )
    if provider.needs_key and not key:
        raise InputError(
            f"{provider.title} needs a key. Type it in a terminal, or use --key-stdin."
        )

    def choose(suggested: str | None) -> str | None:
        return name or (typer.prompt("Model", default=suggested, err=True) if asking else suggested)

    return connect_model(home, provider, url, key, choose)


def _choose(choices: dict[str, str]) -> str:
    names = list(choices)
    for number, description in enumerate(choices.values(), 1):
        tell(f"  {number}. {description}")
    while not 1 <= (number := typer.prompt("Choose", type=int, default=1, err=True)) <= len(names):
        tell(f"Type a number from 1 to {len(names)}.")
    return names[number - 1]
