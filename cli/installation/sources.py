"""Where this installation came from, and how its next release is fetched and installed.

Nothing is ever asked for by the project's name: on a package index, that could be anyone's.
"""

import json
import shutil
import sys
from dataclasses import dataclass
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from ...config.errors import InputError
from .programs import Command, output_of, run
from .undoing import GIT, Checkout

_CODE = Path(__file__).resolve().parents[2]
_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Release:
    """A release that waits to be installed."""

    title: str
    steps: list[Command]
    checkout: Checkout | None = None
    leftovers: Path | None = None
    """An earlier build's files, which setuptools would put into this one."""


def next_release() -> Release | None:
    """What there is to update to. It changes nothing but git's copy of the remote."""
    if (_CODE / "pyproject.toml").exists():
        if not (_CODE / ".git").exists():
            raise InputError(f"{_CODE} is not a git clone, so it has nowhere to update from.")
        return _from_clone(_CODE, _install_in_place(_CODE))
    origin = json.loads(_installed().read_text("direct_url.json") or "{}")
    if origin.get("vcs_info", {}).get("vcs") == "git":
        return _from_address(origin["url"], origin["vcs_info"])
    if "dir_info" not in origin:
        raise InputError(
            "This Everthread was not installed from a folder or a git address, so it has nowhere "
            "to update from. Run `everthread backup`, and install the new release as you did this."
        )
    folder = Path(url2pathname(urlsplit(origin["url"]).path))
    if not (folder / "pyproject.toml").exists():
        raise InputError(f"Everthread was installed from {folder}, which no longer holds it.")
    steps, checkout = _install([str(folder)], _pins(folder)), None
    if (folder / ".git").exists() and (pulled := _from_clone(folder, steps)):
        steps, checkout = pulled.steps, pulled.checkout
    return Release(f"the release in {folder}", steps, checkout, folder / "build/lib/everthread")


def _from_clone(root: Path, install: list[Command]) -> Release | None:
    git = [*GIT, "-C", str(root)]

    def ask(*words: str) -> str:
        return run([*git, *words], f"git {words[0]}").strip()

    if changed := ask("diff", "--name-only", "-z", "HEAD"):
        raise InputError(
            f"{root} has local changes, in {_listed(changed.split(chr(0)))}. Put them aside with "
            "`git stash`, and update again. Nothing was changed."
        )
    if not output_of([*git, "rev-parse", "@{upstream}"]):
        raise InputError(
            f"{root} is not on a branch that follows a remote one. Choose one with `git switch`."
        )
    ask("fetch", "--quiet")
    old, new = ask("rev-parse", "HEAD"), ask("rev-parse", "@{upstream}")
    if (common := ask("merge-base", old, new)) == new:
        return None
    if common != old:
        raise InputError(
            f"{root} has commits that the new release lacks. Run `everthread backup`, and merge "
            "them with `git pull`. Nothing was changed."
        )
    added = ask("diff", "--name-only", "-z", "--no-renames", "--diff-filter=A", old, new)
    ours = {*ask("ls-files", "-z").split("\0")}
    in_the_way = {
        each.as_posix()
        for name in filter(None, added.split("\0"))
        for each in (Path(name), *Path(name).parents)
        if (root / each).is_file() or (root / each).is_symlink()
    }
    if in_the_way := in_the_way - ours:
        raise InputError(
            f"The new release would overwrite your own {_listed(sorted(in_the_way))} in {root}. "
            "Move that away, and update again. Nothing was changed."
        )
    checkout = Checkout(str(root), ask("symbolic-ref", "--short", "HEAD"), old, new)
    merge = [*git, "merge", "--quiet", "--ff-only", new]
    return Release(ask("log", "-1", "--format=%h (%cs)", new), [merge, *install], checkout)


def _from_address(url: str, known: dict[str, str]) -> Release | None:
    revision = known.get("requested_revision")
    asked = revision or "HEAD"
    heads = run([*GIT, "ls-remote", "--", url, asked, f"{asked}^{{}}"], "git ls-remote").split()
    if not heads:
        raise InputError(f"Everthread was installed from {asked}, which is not a branch there now.")
    if known["commit_id"] in heads:
        return None
    address = f"git+{url}@{revision}" if revision else f"git+{url}"
    return Release(heads[0][:7], _install([address], []))


def _install_in_place(root: Path) -> list[Command]:
    if Path(sys.prefix).resolve() == (root / ".venv").resolve():
        # Whatever it is asked, run.py first installs the requirements if they have changed.
        return [[sys.executable, str(root / "run.py"), "--version"]]
    return _install(["--editable", str(root)], _pins(root))


def _install(target: list[str], pins: list[str]) -> list[Command]:
    """The commands that install the target, with the installer that was used before."""
    python = sys.executable
    if find_spec("pip") and (_installed().read_text("INSTALLER") or "").strip() != "uv":
        pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        # The version's number may be the same, and pip would then leave the old code.
        return [[*pip, "--force-reinstall", "--no-deps", *target], [*pip, *pins, *target]]
    uv = [python, "-m", "uv"] if find_spec("uv") else [shutil.which("uv") or "uv"]
    options = ["--quiet", "--python", python, "--reinstall-package", "everthread"]
    return [[*uv, "pip", "install", *options, *pins, *target]]


def _pins(folder: Path) -> list[str]:
    """As an address, since uv splits this option's value at spaces."""
    pins = folder / "constraints.txt"
    return ["--constraint", pins.as_uri()] if pins.exists() else []


def _installed() -> Distribution:
    try:
        return distribution("everthread")
    except PackageNotFoundError:
        raise InputError("This Everthread is not installed. Run `python3 run.py update`.") from None


def _listed(names: list[str]) -> str:
    names = [each for each in names if each]
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
