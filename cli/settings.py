"""`everthread config`"""

import json
from typing import Any

import typer

from .output import JsonOption, report
from .session import command_group, home_of

app = command_group(name="config", help="Show and change settings.")


@app.command()
def show(context: typer.Context, as_json: JsonOption = False) -> None:
    """Show every setting in force. Keys are hidden."""
    from ..config.loading import flatten

    tree = _in_force(context)
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in flatten(tree))
    report(as_json, tree, "\n".join([f"# {home_of(context).config}", *lines]))


@app.command()
def get(context: typer.Context, key: str, as_json: JsonOption = False) -> None:
    """Show one setting."""
    from ..config.errors import SettingsError
    from ..config.loading import unknown_key

    value: Any = _in_force(context)
    for part in key.split("."):
        if not isinstance(value, dict) or part not in value:
            raise SettingsError(f"config: {unknown_key(key)}")
        value = value[part]
    report(as_json, value, value if isinstance(value, str) else json.dumps(value))


@app.command("set")
def set_(context: typer.Context, key: str, value: str, as_json: JsonOption = False) -> None:
    """Change a setting in config.toml."""
    from ..config.editing import parse_value, update_settings

    update_settings(home_of(context), {key: parse_value(value)})
    report(as_json, {"set": key}, f"Set {key}.")


@app.command()
def unset(context: typer.Context, key: str, as_json: JsonOption = False) -> None:
    """Take a setting out of config.toml."""
    from ..config.editing import update_settings
    from ..config.errors import SettingsError
    from ..config.loading import flatten, read_file

    if not any(
        f"{each}.".startswith(f"{key}.") for each, _ in flatten(read_file(home_of(context).config))
    ):
        raise SettingsError(f"config.toml does not set {key}.")
    update_settings(home_of(context), {key: None})
    report(as_json, {"unset": key}, f"Unset {key}.")


def _in_force(context: typer.Context) -> dict[str, Any]:
    from ..config.loading import load_settings

    return load_settings(home_of(context)).model_dump(mode="json")
