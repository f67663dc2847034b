"""Tools for reminders and scheduled jobs."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from ...config.sections import SearchSettings
from ...record.runs.reports import route_of
from ...record.runs.run import TO_OWNER
from ...record.storing import Draft
from ...tools.taint import Objection
from ...tools.tool import Arguments, Tool, ToolContext
from .timetable import Schedule, ScheduleKind, Timetable
from .timing import Timing
from .watches import Watch, first_state


def schedule_add(
    context: ToolContext,
    text: str,
    at: str = "",
    every: str = "",
    cron: str = "",
    job: bool = False,
) -> str:
    """Set a reminder that sends the owner text. With job, text is a task for you to do then.

    at is in the owner's local time: 2031-06-14T09:00, 09:00 or "in 20m". To repeat, give every
    (2h, 1d, 1w, an RRULE) or cron (30 8 * * mon-fri).
    """
    memory, now = context.memory, datetime.now(UTC)
    timing = Timing.read(at, every, cron, now, memory.zone)
    return f"Set: {_add(context, 'job' if job else 'reminder', text, timing)}"


@dataclass(frozen=True)
class WatchTool:
    """`watch_add`, which fetches a page under the web's settings."""

    search: SearchSettings

    def tool(self) -> Tool:
        return Tool.of(
            self.watch_add,
            risk="memory",
            external=False,
            guard=_objection_to_watching,
            category="watching for a message or a page's change",
        )

    async def watch_add(
        self,
        context: ToolContext,
        text: str,
        page: str = "",
        sender: str = "",
        words: str = "",
        every: str = "",
        each_time: bool = False,
    ) -> str:
        """Do the task text when a page changes, or a mail or message comes. sender: names or
        addresses, words: keywords; commas mean or. It ends once you report, unless each_time."""
        memory, watch = context.memory, Watch.checked(text, page, sender, words, each_time)
        timing = watch.timing(every, memory.zone)
        seen = await first_state(memory, self.search, watch)
        added = await asyncio.to_thread(_add, context, "watch", str(watch), timing)
        await asyncio.to_thread(Timetable(memory.record, memory.zone).looked, added, seen)
        return f"Set: {added}"


def _add(context: ToolContext, kind: ScheduleKind, text: str, timing: Timing) -> Schedule:
    memory, run = context.memory, context.run
    draft = Draft("schedule", text, "agent", audience=run.audience, derived_from=[run.id])
    # The owner has read a tainted job's text and approved it, which makes it their request.
    draft.tainted = context.taint.tainted and kind == "reminder"
    with memory.record.read() as db:
        route = route_of(db, run)
    thread_id = memory.threads.ensure(route.thread).id if route else run.thread_id
    channel = route.channel if route else run.terms.channel
    # The owner may have left the dashboard or the terminal by then.
    if channel.count(":") != 2:  # It is no chat's address.
        channel = TO_OWNER
    added = Timetable(memory.record, memory.zone).add(kind, draft, timing, thread_id, channel)
    context.sources.append(int(added.id))
    return added


def schedule_manage(
    context: ToolContext, action: Literal["list", "pause", "resume", "delete"], id: int | str = ""
) -> str:
    """List the reminders and jobs, or change one by its #id."""
    timetable = Timetable(context.memory.record, context.memory.zone)
    shown = timetable.all() if action == "list" else [getattr(timetable, action)(str(id))]
    context.sources += (int(each.id) for each in shown)
    context.external |= any(each.origin == "external" for each in shown)
    lines = "\n".join(map(str, shown)) or "Nothing is scheduled."
    return f"Deleted: {lines}" if action == "delete" else lines


def _objection_to_adding(context: ToolContext, arguments: Arguments) -> Objection | None:
    """Object to a job. A reminder only shows its text to the owner."""
    if not arguments["job"]:
        return None
    return Objection("A job runs by itself, and spends tokens each time.", each_time=True)


def _objection_to_watching(context: ToolContext, arguments: Arguments) -> Objection:
    return Objection("A watch runs by itself, and an address can carry data out.", each_time=True)


TOOLS = (
    Tool.of(schedule_add, risk="memory", external=False, core=True, guard=_objection_to_adding),
    Tool.of(
        schedule_manage,
        risk=lambda arguments: "read" if arguments["action"] == "list" else "memory",
        external=False,
        core=True,
        repeatable=True,
        subjects=lambda arguments: [arguments["id"]],
    ),
)
