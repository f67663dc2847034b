"""Writes reference/commands.md and reference/settings.md from the code: `python docs/generate.py`.

A setting's or a limit's meaning is the docstring under it. Those are read from the source here, so
they cost the program nothing.
"""

import ast
import inspect
import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel

from everthread.agent.messaging.commands import COMMANDS
from everthread.cli.main import app
from everthread.config import editing, limits, live
from everthread.config.settings import PRESETS, Settings

REFERENCE = Path(__file__).parent / "reference"
_NOTICE = "<!-- Written by docs/generate.py. Change the code, and run that. -->"

_COMMANDS = """# Commands

Each follows `everthread`, and `--help` explains its options. Those that report something take
`--json`, and work while `serve` runs. `--yes` skips a question. Most groups run their first command
when given none."""

_SLASH_COMMANDS = """## Slash commands

They are the same in the terminal, the dashboard and every chat app. The terminal adds `/edit TEXT`,
which rewords your last message, `/attach FILE` and `/quit`."""

_SETTINGS = """# Settings

They come from a preset, then `config.toml` in the home folder, then the environment, where
`model.name` is `EVERTHREAD_MODEL__NAME` and lists are JSON. `everthread config` shows and sets
them.

| variable | meaning |
|---|---|
| `EVERTHREAD_HOME` | All of your data. Unset, the platform's data folder. |
| `EVERTHREAD_CACHE` | Prepared models. Downloads go to Hugging Face's cache. |
| `OPENAI_API_KEY`, `OPENAI_BASE_URL` | For a main model that has none of its own. The key is not \
sent to a server that `config.toml` names. |

A change needs a restart, except in {live}.

A [forked agent](memory.md#forked-agents) inherits your settings, then takes the section
`[fork_agent]`, such as `[fork_agent.model]`, then its own file. These belong to the whole install:
{shared}."""


def pages() -> dict[Path, str]:
    """Each generated page, and what it should hold."""
    parts = {"commands.md": _commands_page(), "settings.md": _settings_page()}
    return {REFERENCE / name: "\n\n".join([_NOTICE, *each]) + "\n" for name, each in parts.items()}


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(x.replace("|", r"\|") for x in row) + " |" for row in [head, *rows]]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def _listed(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _commands_page() -> Iterator[str]:
    root: Any = typer.main.get_command(app)
    yield _COMMANDS
    yield _table(["before the command", "does"], [(f"`{x.opts[0]}`", x.help) for x in root.params])
    yield _SLASH_COMMANDS
    slash = [(f"/{name} {each.takes}".strip(), each.does) for name, each in COMMANDS.items()]
    yield _table(["command", "does"], [(f"`{usage}`", does) for usage, does in slash])
    yield "## In a shell"
    yield _table(["command", "does"], _command_rows(root, []))


def _command_rows(command: Any, words: list[str]) -> Iterator[tuple[str, str]]:
    if hasattr(command, "commands"):
        for name, each in command.commands.items():
            if not each.hidden:
                yield from _command_rows(each, [*words, name])
        return
    shown = [each for each in command.params if not each.hidden and each.opts != ["--json"]]
    yield f"`{' '.join([*words, *map(_usage, shown)])}`", " ".join(command.help.split())


def _usage(parameter: Any) -> str:
    choices = "|".join(_choices(parameter.type_descriptor.annotation))
    if parameter.param_type_name == "argument":
        name = (parameter.metavar or parameter.name).strip("[].").upper()
        text = (choices or name) + ("…" if parameter.nargs < 0 else "")
    elif parameter.is_flag:
        text = "|".join([parameter.opts[0], *parameter.secondary_opts])
    else:
        text = f"{parameter.opts[0]}={choices or '…'}"
    return text if parameter.required else f"[{text}]"


@cache
def _docstrings(source: Any) -> dict[str, str]:
    """The docstring under each attribute of a class or a module."""
    tree: Any = ast.parse(textwrap.dedent(inspect.getsource(source)))
    body = tree.body[0].body if inspect.isclass(source) else tree.body
    found = {}
    for pair in pairwise(body):
        match pair:
            case (
                ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                found[name] = " ".join(text.split())
    return found


def meaning(source: Any, name: str) -> str:
    if name not in _docstrings(source):
        raise LookupError(f"{source.__name__}.{name} has no meaning. Put a docstring under it.")
    return _docstrings(source)[name]


def _types_in(annotation: Any) -> Iterator[Any]:
    yield annotation
    for each in get_args(annotation):
        yield from _types_in(each)


def _choices(annotation: Any) -> list[str]:
    literals = (each for each in _types_in(annotation) if get_origin(each) is Literal)
    return [choice for each in literals for choice in get_args(each)]


def _section_in(annotation: Any) -> type[BaseModel] | None:
    classes = (each for each in _types_in(annotation) if inspect.isclass(each))
    return next((each for each in classes if issubclass(each, BaseModel)), None)


def _settings_page() -> Iterator[str]:
    yield _SETTINGS.format(
        live=_listed(live._LIVE_SECTIONS), shared=_listed(editing._OF_THE_INSTALL)
    )
    yield "## Outside any section"
    yield from _section(Settings, "", {})
    yield "## Limits"
    numbers = {name: x for name, x in vars(limits).items() if name.isupper() and isinstance(x, int)}
    yield _table(["what", "at most"], [(meaning(limits, n), f"{x:,}") for n, x in numbers.items()])
    yield "Tool use in one turn:"
    yield _table(
        ["run", "rounds", "calls", "characters of a result", "characters of all results"],
        [[run, *(f"{x:,}" for x in vars(of).values())] for run, of in limits.TURN_LIMITS.items()],
    )


def _section(
    section: type[BaseModel], path: str, first_in: dict[tuple[type, str], str]
) -> Iterator[str]:
    """Its table, then the sections within it. A field that several share is explained once."""
    rows, inner, repeated = [], [], {}
    for name, field in section.model_fields.items():
        owner = next(each for each in section.__mro__ if name in inspect.get_annotations(each))
        if (earlier := first_in.setdefault((owner, name), path)) != path:
            repeated.setdefault(earlier, []).append(name)
        elif within := _section_in(field.annotation):
            inner.append((name, field.annotation, within, meaning(owner, name)))
        else:
            choices = _listed(_choices(field.annotation))
            text = meaning(owner, name) + (f" One of {choices}." if choices else "")
            rows.append((f"`{name}`", _default(section, path, name), text))
    for earlier, names in repeated.items():
        are_all = len(names) == len(section.model_fields) > 5
        yield f"As in `{earlier}`." if are_all else f"As in `{earlier}`: {_listed(names)}."
    if rows:
        yield _table(["setting", "default", "meaning"], rows)
    for name, annotation, within, text in inner:
        key = f"{path}.{name}".lstrip(".")
        heading = {dict: f"[{key}.NAME]", tuple: f"[[{key}]]"}.get(get_origin(annotation))
        yield f"{'###' if path else '##'} `{heading or f'[{key}]'}`"
        yield text
        yield from _section(within, key, first_in)


def _default(section: type[BaseModel], path: str, name: str) -> str:
    field = section.model_fields[name]
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    shown = [] if value in (None, "", (), {}) else [f"`{json.dumps(value)}`"]
    for preset, sections in PRESETS.items():
        if name in sections.get(path, {}):
            shown.append(f"{preset} `{sections[path][name]}`")
    return ", ".join(shown)


if __name__ == "__main__":
    for page, content in pages().items():
        page.write_text(content, "utf-8", newline="\n")
