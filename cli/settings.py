"""`everthread config`"""

import json

import typer

from .command import JsonOption, command_group, home_of
from .output import report

app = typer.Typer()
group = command_group(app, "config", "Show and change settings.")


@group.command()
def show(context: typer.Context, as_json: JsonOption = False) -> None:
    """Show every setting in force. Keys are hidden."""
    from ..config.editing import as_lines, in_force

    tree = in_force(home_of(context))
    report(as_json, tree, f"# {home_of(context).config}\n{as_lines(tree)}")


@group.command()
def get(context: typer.Context, key: str, as_json: JsonOption = False) -> None:
    """Show one setting."""
    from ..config.editing import in_force

    value = in_force(home_of(context), key)
    report(as_json, value, value if isinstance(value, str) else json.dumps(value))


@group.command("set")
def set_(context: typer.Context, key: str, value: str, as_json: JsonOption = False) -> None:
    """Change a setting in config.toml."""
    from ..config.editing import set_typed

    set_typed(home_of(context), key, value)
    report(as_json, {"set": key}, f"Set {key}. If Everthread is running, restart it.")


@group.command()
def unset(context: typer.Context, key: str, as_json: JsonOption = False) -> None:
    """Take a setting out of config.toml."""
    from ..config import editing

    editing.unset(home_of(context), key)
    report(as_json, {"unset": key}, f"Unset {key}.")
