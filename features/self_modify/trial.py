"""Tries a branch: the topology suite runs on it in a sandbox of its own."""

import asyncio
import json
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from ...config.errors import InputError
from ...config.loading import load_settings
from ...tools.sandbox.backend import Mount, SandboxSpec, refuse_if_private, state_folder
from ...tools.sandbox.repository import Repository
from ...tools.sandbox.sandbox import Sandbox
from .changes import FOLDER, MANIFEST, Change, ChangeStore, PluginVersion, version_in

TRIAL_SECONDS = 600
TRIAL_MEMORY_MB = 4096

_PRODUCT = "/run/product"
_PACKAGES = (
    "agent",
    "checkpoints",
    "config",
    "features",
    "graphs",
    "memory",
    "models",
    "nodes",
    "record",
    "tools",
)
_REPORT_BYTES = 20_000


async def propose(sandbox: Sandbox, changes: ChangeStore, branch: str) -> Change:
    after = version_in(await Repository(sandbox).archive(branch, MANIFEST, FOLDER))
    change = Change(
        branch=branch, before=await asyncio.to_thread(changes.current, after), after=after
    )
    if change.before == after:
        raise InputError(f"{branch} is just what is installed.")
    with tempfile.TemporaryDirectory(dir=state_folder(sandbox.home)) as scratch:
        spec, settings = await asyncio.to_thread(_stage, sandbox, changes, after, Path(scratch))
        python, environment = "python3", {"PYTHONPATH": _PRODUCT}
        if _lends_its_python():
            python, environment["HOME"] = sys.executable, "/tmp"
        async with sandbox.separate(spec) as process:
            result = await process.run(
                [python, "-m", "everthread.agent.topology_suite", "/run/plugins", settings],
                seconds=TRIAL_SECONDS,
                limit=_REPORT_BYTES,
                cwd="/tmp",
                env=environment,
            )
    change.passed, change.report = result.ok, result.text
    return await asyncio.to_thread(changes.add, change)


def _stage(
    sandbox: Sandbox, changes: ChangeStore, after: PluginVersion, scratch: Path
) -> tuple[SandboxSpec, str]:
    """The sandbox to try it in, and the settings as they would be, less all that is private."""
    for earlier in changes.all():
        if earlier.status == "installed":
            _write(earlier.after, scratch)
    _write(after, scratch)
    now = load_settings(sandbox.home)
    settings = {"topology": now.topology, **{f"nodes.{k}": v for k, v in now.nodes.items()}}
    # The owner's own plugins may hold keys, so they stay out, and so does what names them.
    unseen = {p.stem for p in changes.plugins.glob("*") if not (scratch / p.name).exists()}
    settings = {k: v for k, v in settings.items() if re.split("[.:]", v)[0] not in unseen}
    root = Path(__file__).parents[2]
    mounts = [Mount(root / name, f"{_PRODUCT}/everthread/{name}") for name in _PACKAGES]
    mounts += [Mount(scratch, "/run/plugins"), *_python_mounts(sandbox)]
    memory_mb = max(TRIAL_MEMORY_MB, sandbox.settings.memory_mb)
    spec = replace(sandbox.spec(mounts), network=False, memory_mb=memory_mb)
    return spec, json.dumps(settings | after.settings)


def _write(version: PluginVersion, folder: Path) -> None:
    for name, text in version.files.items():
        (folder / name).write_text(text or "", encoding="utf-8")


def _lends_its_python() -> bool:
    """Elsewhere the host's libraries cannot run in the sandbox, which needs its own."""
    return sys.platform == "linux"


def _python_mounts(sandbox: Sandbox) -> list[Mount]:
    if not _lends_its_python():
        return []
    folders = {Path(sys.prefix), Path(sys.base_prefix)} - {Path("/usr"), Path("/usr/local")}
    for folder in folders:
        refuse_if_private(sandbox.home, folder)
    return [Mount(folder.resolve(), str(folder)) for folder in sorted(folders)]
