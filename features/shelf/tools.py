"""Tools that open episodes and draft them."""

from dataclasses import dataclass

from ...config.errors import InputError
from ...memory.quoting import defused
from ...record.items import PRIVATE
from ...tools.tool import ToolContext
from . import drafting
from .composing import refusing
from .entries import SHARED
from .shelves import Shelves
from .topics.slicing import current_messages


@dataclass(frozen=True)
class ShelfTools:
    """The tools' functions. The model reads their docstrings."""

    shelves: Shelves

    def shelf_read(self, context: ToolContext, name: str) -> str:
        """Open an episode or a page of the shelf's index, by its path or #id."""
        _require_private(context)
        text, told = self.shelves.open(name)
        context.sources += (entry.id for entry in told)
        if len(told) != 1 or text != (entry := told[0]).text:
            return defused(text)
        context.external = entry.origin in ("other", "external")
        heading = f"#{entry.id} {entry.name}"
        if entry.outdated:
            heading += " A fact that it rests on has changed since."
        if entry.state != "shelved":
            heading += f" It is {entry.state}."
        return defused(f"{heading}\n{text}")

    def shelf_draft(self, context: ToolContext, markdown: str, shelf: str = SHARED) -> str:
        """When asked to, draft an episode of this work for the owner to confirm.

        markdown: "# Title", then ## Digest (120 words at most), Done, Decided, Rejected, Errors,
        Open. Front matter may set category: topics, wrap-ups or experiments. shelf: a project.
        """
        _require_private(context)
        with refusing("The draft"):
            entry = self.shelves.checked(markdown, shelf)
        with context.memory.record.read() as db:
            messages = current_messages(db, context.run.thread_id)
        draft = drafting.propose(self.shelves, entry, messages, tainted=context.taint.tainted)
        if draft.state != "draft":
            return f"It is on the shelf already, as {draft.name}."
        return (
            f"Drafted as #{draft.id}. It is shelved once the owner confirms it: in the dashboard, "
            f"in Telegram, or with `everthread shelf confirm {draft.id}`."
        )


def _require_private(context: ToolContext) -> None:
    if context.scope.audience != PRIVATE:
        raise InputError("The shelf is private.")
