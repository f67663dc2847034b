"""Tells the agent what it can do in this turn, from the tools, the policy and the settings."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from ..config.errors import EverthreadError
from ..config.limits import APPROVAL_HOURS, DOCUMENT_BYTES, TASKS_AT_ONCE
from ..config.members import GRANTS, is_granted
from ..config.wording import counted
from ..record.items import PRIVATE
from ..record.runs import approvals
from ..tools import policy
from ..tools.tool import Tool, ToolContext
from .feature import Feature

OPTIONAL = {
    "web_search": ("searching the web", "search"),
    "web_fetch": ("reading web pages", "search"),
    "browser_open": ("a browser", "browser"),
    "mail_search": ("the owner's mail", "mail"),
    "calendar_read": ("calendars", "calendar"),
    "image_create": ("making images", "images"),
    "telegram_send": ("the owner's own Telegram account", "telegram_account"),
    "desktop_recall": ("the owner's desktop", "`everthread companion`"),
    "sandbox_exec": ("running code", "sandbox"),
}
"""For a tool that a home may lack, what it is for and where it is set up."""

_IN_A_GROUP = (
    "This is a group, so you can do nothing else here. You read only this group's memory, and "
    "nothing private."
)


class Abilities(Feature):
    """Offers the tool `abilities`. It gives no address, path, account or key."""

    def tools(self) -> list[Tool]:
        return [Tool.of(self.abilities, risk="read", external=False, offered_to="anyone")]

    def abilities(self, context: ToolContext) -> str:
        """What you really can and cannot do here, and your limits."""
        lines = [*self._tools(context)]
        if context.run.audience != PRIVATE or context.run.terms.driver == "other":
            return "\n".join([*lines, _IN_A_GROUP])
        return "\n".join([*lines, *self._missing(context), *self._limits(context)])

    def _tools(self, context: ToolContext) -> Iterator[str]:
        with self.memory.record.read() as db:
            allowed = approvals.allowed(db)
        asks = "The owner is asked first" if context.run.terms.attended else "Refused in this turn"
        headings = {
            False: "You can use",
            True: f"{asks}, as they need approval",
            None: "Some calls need approval",
        }
        names: dict[bool | None, list[str]] = defaultdict(list)
        others: dict[bool | None, Counter[str]] = defaultdict(Counter)
        for tool in context.host.tools:
            needs = policy.needs_approval(tool, context, allowed)
            if tool.is_trusted:
                names[needs].append(tool.name)
            else:  # Its name is a server's or a script's text.
                others[needs][tool.source or "elsewhere"] += 1
        for needs, heading in headings.items():
            more = (f"{counted(n, 'tool')} of {source}" for source, n in others[needs].items())
            if listed := [*sorted(names[needs]), *more]:
                yield f"{heading}: {', '.join(listed)}."

    def _missing(self, context: ToolContext) -> Iterator[str]:
        home, off = self.memory.home, self.memory.settings.tools.off
        if home.member:
            yield "Your owner is a member of a household, with a memory that is theirs alone."
        if context.run.terms.tools is not None:
            yield "This run was given only those tools."
            return
        if off:
            yield f"Switched off in tools.off: {', '.join(off)}."
        for tool, (what, where) in OPTIONAL.items():
            if context.host.offers(tool) or tool in off:
                continue
            if not home.member:
                yield f"Not set up: {what} (see {where})."
            elif where in GRANTS and not is_granted(home, where):
                own = ", or their own account" if where in ("mail", "calendar") else ""
                yield f"Not available: {what}. It takes a grant from the install's owner{own}."
            else:
                yield f"Not set up for this member: {what}."

    def _limits(self, context: ToolContext) -> Iterator[str]:
        settings, budget = self.context.config.current(), self.memory.budget
        model = getattr(self.context.models.load(), context.run.terms.tier).models[0].name
        yield f"Model: {model}, with a context of {context.host.context_tokens:,} tokens."
        if context.host.offers("sandbox_exec"):
            yield self._sandbox()
        proactive = settings.proactive
        if proactive.enabled:
            yield (
                f"You write unasked at most {counted(proactive.most_per_day, 'time')} a day, and "
                f"not from {proactive.quiet_from} to {proactive.quiet_until}."
            )
        else:
            yield "Proactive messages and the morning briefing are off. Reminders still arrive."
        covers = "All that you do has" if budget.is_hard else "Unattended work has"
        status = budget.status()
        yield f"{covers} a daily budget. {status} {status.reached or ''}".strip()
        yield (
            f"{TASKS_AT_ONCE} tasks can run at once. An approval lapses after {APPROVAL_HOURS} "
            f"hours. A file that you are given may have {DOCUMENT_BYTES // 10**6} MB."
        )

    def _sandbox(self) -> str:
        sandbox = self.context.sandbox
        try:
            name, limits = sandbox.backend.name, sandbox.settings
        except EverthreadError:
            return "No code can run: there is no working sandbox. `everthread doctor` says why."
        network = "is on" if limits.network else "needs approval for each command"
        return (
            f"Sandbox ({name}): {limits.seconds:g} seconds a command, {limits.memory_mb:,} MB of "
            f"memory, {limits.disk_mb:,} MB of disk. The network {network}. Mounted folders: "
            f"{len(limits.read_only)} to read, {len(limits.writable)} to write."
        )
