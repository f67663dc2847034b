"""The agent's changes to its own nodes and topology, as `agent.changes`."""

import asyncio
import json
import re
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ...config.errors import InputError
from ...config.loading import load_settings
from ...record.items import parse_id
from ...tools.sandbox.backend import Mount, SandboxSpec, refuse_if_private, state_folder
from ...tools.sandbox.repository import Repository
from ...tools.sandbox.sandbox import Sandbox
from ...tools.sandbox.tools import risk_under
from ...tools.tool import Tool
from ..feature import Confirmation, Feature, FeatureContext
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
# A card in Telegram shows no more, and nobody should accept code of which they saw only a part.
_CARD_CHARS = 1_800


async def try_branch(sandbox: Sandbox, changes: ChangeStore, branch: str) -> Change:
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


class SelfModification(Feature):
    """Lets the model propose a change, and the owner install it."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self.store = ChangeStore(self.memory.home)

    def tools(self) -> Iterable[Tool]:
        if (settings := self.context.sandbox.settings).backend == "off" or self.memory.home.member:
            return ()
        risk, category = risk_under(settings), "changing your own code"
        return [Tool.of(self.self_propose, risk=risk, repeatable=True, category=category)]

    def confirmations(self) -> list[Confirmation]:
        cards = (
            Confirmation(
                str(change.id),
                f"Install change {change.id} ({change.branch})? It will run outside the sandbox.",
                f"{change.diff}\n{change.report}",
            )
            for change in self.store.all()
            if change.status == "proposed" and change.passed
        )
        return [card for card in cards if len(card.text) <= _CARD_CHARS]

    def resolve(self, key: str, accept: bool) -> str:
        change_id = parse_id(key)
        if not accept:
            return f"Rejected change {self.store.reject(change_id).id}."
        self.store.approve(change_id)
        return "Installed. It applies after a restart; `everthread changes revert` takes it back."

    async def self_propose(self, branch: str) -> str:
        """Test a workspace branch that changes your own nodes or topology, and offer it to the
        owner. See the coding skill."""
        change = await try_branch(self.context.sandbox, self.store, branch)
        if not change.passed:
            return f"{change.report}\nIt cannot be installed until it passes."
        return (
            f"{change.report}\nThe owner can now read and approve change {change.id}: in the "
            f"dashboard's Files and apps, or with `everthread changes show {change.id}`."
        )
