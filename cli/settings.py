"""`everthread config`"""

import json

from .command import Commands, CurrentHome
from .output import Report

app = Commands()
group = app.group("config", "Show and change settings.")


@group.command()
def show(home: CurrentHome) -> Report:
    """Show every setting in force. Keys are hidden."""
    from ..config.editing import as_lines, in_force

    tree = in_force(home)
    return tree, f"# {home.config}\n{as_lines(tree)}"


@group.command()
def get(home: CurrentHome, key: str) -> Report:
    """Show one setting."""
    from ..config.editing import in_force

    value = in_force(home, key)
    return value, value if isinstance(value, str) else json.dumps(value)


@group.command("set")
def set_(home: CurrentHome, key: str, value: str) -> Report:
    """Change a setting in config.toml."""
    from ..agent.setting_checks import check_setting
    from ..config.editing import set_typed

    check_setting(home, key, value)
    set_typed(home, key, value)
    return {"set": key}, f"Set {key}. If Everthread is running, restart it."


@group.command()
def unset(home: CurrentHome, key: str) -> Report:
    """Take a setting out of config.toml."""
    from ..config import editing

    editing.unset(home, key)
    return {"unset": key}, f"Unset {key}."
