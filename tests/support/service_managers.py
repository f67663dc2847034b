"""Stands in for systemctl, launchctl or schtasks: `python service_managers.py NAME WORDS…`.

It takes only the commands that their manuals give for one service, and keeps its state in the
home folder. It starts nothing.
"""

import json
import os
import plistlib
import sys
from pathlib import Path
from xml.etree import ElementTree


def put_on_path(folder, monkeypatch):
    """Gives the test a home folder and managers of its own. Returns a reader of their state."""
    (programs := folder / "programs").mkdir(parents=True)
    for name in ("systemctl", "launchctl", "schtasks"):
        line = f'exec "{sys.executable}" -IS "{__file__}" {name} "$@"'
        (programs / name).write_text(f"#!/bin/sh\n{line}\n")
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(folder))
    for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"):
        monkeypatch.delenv(name, raising=False)
    return state_now


def state_now():
    path = Path.home() / "manager.json"
    return json.loads(path.read_text()) if path.exists() else {"starts": 0}


def systemctl(state, words):
    unit = Path.home() / ".config/systemd/user/everthread.service"
    match words:
        case ["--user", "show", "--property=Version"]:
            print("Version=252")
        case ["--user", "daemon-reload"]:
            state["loaded"] = unit.exists()
        case ["--user", "reenable" | "disable" as verb, unit.name] if unit.exists():
            state["at_login"] = verb == "reenable"
        case ["--user", "start" | "stop" as verb, unit.name] if state.get("loaded"):
            state["running"] = verb == "start"
        case ["--user", "show", "--property=ActiveState", "--value", unit.name]:
            print("active" if state.get("running") else "inactive")
        case _:
            sys.exit(f"refused: {words}")


def launchctl(state, words):
    domain = f"gui/{os.getuid()}"
    target, running = f"{domain}/everthread", state.get("running")
    if words[:2] == ["bootstrap", domain] and not running:
        state["running"] = state["at_login"] = plistlib.loads(Path(words[2]).read_bytes())[
            "RunAtLoad"
        ]
    elif words == ["bootout", target] and running:
        state["running"] = state["at_login"] = False
    elif not (words == ["enable", target] or (words == ["print", target] and running)):
        sys.exit(f"refused: {words}")


def schtasks(state, words):
    verb, named, options = words[0], words[1:3], words[3:]
    if named != ["/TN", "Everthread"] or not (verb == "/Create" or "at_login" in state):
        sys.exit(f"refused: {words}")
    match [verb, *options]:
        case ["/Create", "/XML", path, "/F"]:
            state["at_login"] = ElementTree.parse(path).find(".//{*}LogonTrigger") is not None
        case ["/Change", "/ENABLE" | "/DISABLE" as switch]:
            state["at_login"] = switch == "/ENABLE"
        case ["/Run"] if state["at_login"]:
            state["running"] = True
        case ["/End"]:
            state["running"] = False
        case ["/Query"] | ["/Query", "/XML"]:
            print(f"<Settings><Enabled>{json.dumps(state['at_login'])}</Enabled></Settings>")
        case ["/Delete", "/F"]:
            del state["at_login"]
        case _:
            sys.exit(f"refused: {words}")


if __name__ == "__main__":
    before, after = state_now(), state_now()
    globals()[sys.argv[1]](after, sys.argv[2:])
    after["starts"] += bool(after.get("running") and not before.get("running"))
    if after != before:
        (draft := Path.home() / "manager.draft").write_text(json.dumps(after))
        draft.replace(draft.with_suffix(".json"))
