"""The sandbox and the workspace."""

import asyncio
from collections.abc import Coroutine, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from ..config.errors import EverthreadError, InputError
from ..config.health import Check
from ..config.paths import Home
from ..config.settings import Settings
from ..memory.erasure.erasing import Intent
from ..memory.erasure.plans import Preview
from ..tools.sandbox.attachments import AttachedFiles
from ..tools.sandbox.backend import SandboxError, owner_mounts, state_folder
from ..tools.sandbox.pages import Pages
from ..tools.sandbox.process import CommandResult
from ..tools.sandbox.repository import Repository
from ..tools.sandbox.sandbox import choose_backend
from ..tools.sandbox.tools import copies_holding, drop_copies, drop_erased
from ..tools.sandbox.workspace import Workspace, WorkspaceSearch, copy_folder
from ..tools.taint import Section
from ..tools.tool import Tool
from .feature import Feature, FeatureContext

if TYPE_CHECKING:
    from ..tools.sandbox.self_made import SelfMadeTools

T = TypeVar("T")

_NAMED = 10


class SandboxFeature(Feature):
    """Runs commands and offers the workspace's tools, as `agent.sandbox`."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self.runtime = context.sandbox
        self._attached = AttachedFiles(self.memory.home)
        self.files = Workspace(self.memory.home.workspace, self._attached.folder)
        self.git = Repository(self.runtime)
        self.pages = Pages(self.files, self.runtime)
        self._sent = state_folder(self.memory.home) / "sent"

    def run(self, command: str, *, network: bool = False) -> CommandResult:
        """Run a shell command in the sandbox, as the model would."""
        return self.wait(self.runtime.shell(command, network=network))

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """The result of a call to `runtime`, `git` or `pages`, which run on the agent's loop."""
        return self.context.loop.run(work)

    async def await_(self, work: Coroutine[Any, Any, T]) -> T:
        """The same, from another event loop."""
        return await asyncio.wrap_future(self.context.loop.start(work)[0])

    def tools(self) -> Iterable[Tool]:
        if self.runtime.settings.backend == "off":
            return ()
        made = self._self_made.scan().tools.values()
        return [*self._built_in, *(tool for script in made for tool in script)]

    def prompt(self) -> Section:
        if self.runtime.settings.backend == "off":
            return Section()
        problems = list(self._self_made.scan().problems.items())[:_NAMED]
        lines = (f"Your script {path} gives no tools: {why}." for path, why in problems)
        return Section("\n".join(lines), "external")

    def preview_erasure(self, plan: Preview) -> None:
        plan.copies.update(copies_holding(self._sent, plan.reach.is_in))
        self._preview_attached(plan)
        own = Workspace(self.memory.home.workspace)
        if not next(own.files(), None):
            return
        note = "The workspace's files and git history are not changed."
        try:
            texts = dict.fromkeys((entry.path for entry in own.files()), "")
            plan.note_files(note, texts | dict(WorkspaceSearch(own).texts()))
        except InputError:
            plan.notes.append(f"{note} They are too many to search.")

    def erase(self, intent: Intent) -> None:
        drop_copies(self._sent, intent.copies)
        touched = [*intent.items, *(cut.item_id for cut in intent.cuts)]
        self._attached.erase(self.memory.record, touched, intent.copies)

    def after_erase(self) -> None:
        drop_erased(self._sent, self.memory.record)
        self._attached.sweep(self.memory.record)

    async def stop(self) -> None:
        await self.runtime.stop()

    @staticmethod
    def clone(source: Home, copy: Home) -> None:
        for name in ("home", "sent"):
            if (folder := state_folder(source) / name).exists():
                copy_folder(folder, state_folder(copy) / name)

    @staticmethod
    def health_checks(home: Home, settings: Settings) -> Iterable[Check]:
        try:
            owner_mounts(home, settings.sandbox)
            backend = choose_backend(home, settings.sandbox)
            yield Check("sandbox", "ok", f"code runs in {backend.name}")
        except EverthreadError as error:
            is_chosen = settings.sandbox.backend not in ("auto", "off")
            is_optional = isinstance(error, SandboxError) and not is_chosen
            yield Check("sandbox", "note" if is_optional else "fault", str(error))

    def _preview_attached(self, plan: Preview) -> None:
        """A file goes with any item that was made from it. Others are listed if they match."""
        touched = [*plan.reach.whole, *plan.reach.cuts]
        going = self._attached.behind(self.memory.record, touched)
        if going:
            plan.notes.append("An attached file is deleted whole if any of its text is erased.")
        if plan.reach.matcher:
            plan.copies.update(self._attached.holding(plan.reach.matcher.is_in, going))

    @cached_property
    def _built_in(self) -> list[Tool]:
        from ..tools.sandbox.tools import FileTools, exec_tool, risk_under
        from ..tools.sandbox.worktrees import WorktreeTools

        risk = risk_under(self.runtime.settings)
        files = FileTools(self.files, self._sent, self._remark_on).tools(risk)
        return [exec_tool(self.runtime), *files, *WorktreeTools(self.git).tools(risk)]

    @cached_property
    def _self_made(self) -> "SelfMadeTools":
        from ..tools.sandbox.self_made import SelfMadeTools

        return SelfMadeTools(self.files, self.runtime, self._names_taken)

    def _names_taken(self) -> set[str]:
        others = (
            tool for each in self.context.features() if each is not self for tool in each.tools()
        )
        return {tool.name for tool in (*self._built_in, *others)}

    def _remark_on(self, path: str) -> str:
        is_page = path.startswith("web/") and path.endswith((".html", ".py"))
        if is_page and self.pages.find(path[4:]):
            return f"The owner can open it under Files and apps, or by the link /apps/{path[4:]}"
        if not path.startswith("tools/"):
            return ""
        self._self_made.clear_cache()
        made = self._self_made.scan()
        if path in made.problems:
            return f"It gives no tools: {made.problems[path]}."
        names = ", ".join(tool.name for tool in made.tools.get(path, ()))
        return f"You can now call {names}." if names else ""
