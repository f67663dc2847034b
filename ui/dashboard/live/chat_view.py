"""The chat: a thread's newest messages, the reply being written, and what awaits the owner."""

from datetime import datetime
from typing import Any

from ....agent import MAIN, Agent, Message, Step, Update
from ....agent.inspection import Stamp
from ....models.tiers import is_configured
from ..markup import Markup, render
from .hub import LiveTurn, TurnHub
from .views import LiveView

PAGE_MESSAGES = 30
LISTED_THREADS = 100


def message_html(hub: TurnHub, thread: str, message: Message) -> str:
    turn = next((each for each in hub.turns(thread) if each.reply_id == message.id), None)
    enclosed = hub.agent.inspection.enclosures(message.enclosed)
    links = {"agent": hub.agent.home.root.name if hub.agent.home.parent else "", "id": message.id}
    mishaps = hub.agent.inspection.mishaps(message)
    return render(
        "message", message=message, turn=turn, enclosed=enclosed, links=links, mishaps=mishaps
    )


def waiting_html(agent: Agent, thread: str | None = None) -> Markup:
    """The running tasks, approvals and questions, to show under a thread or else by themselves."""
    tasks = [run for run in agent.runs.all(active=True) if run.is_task]
    aims = {hit.id: hit.text for hit in agent.inspection.items(run.id for run in tasks)}
    return render(
        "waiting",
        tasks=[(run, aims.get(str(run.id), "")) for run in tasks],
        approvals=agent.approvals.pending(),
        confirmations=agent.confirmations(),
        thread=thread,
        zone=agent.memory.zone,
    )


class ChatView(LiveView):
    """One thread as Talk shows it, beside the threads whose names hold `find`.

    `known` is the id of the thread that the page last saw under that name.
    """

    def __init__(self, hub: TurnHub, thread: str, find: str, known: int) -> None:
        super().__init__(hub, thread)
        self._known = known
        self._find = find.casefold()
        self._shown: dict[str, bool] = {}
        self._erasures = 0
        self._running: list[int] = []
        self._unanswered: str | None = None
        self._newest = 0

    def concerns(self, update: Update) -> bool:
        return super().concerns(update) and not isinstance(update.event, Step)

    def load(self, stamp: Stamp) -> dict[str, Any]:
        agent = self.agent
        if self._known and (name := agent.threads.name_of(self._known)) not in (None, self.thread):
            return {"renamed": name}
        runs = [run for run in agent.runs.all(active=True) if run.status == "running"]
        threads = agent.threads.all()
        here = next((each for each in threads if each.name == self.thread), None)
        self._known = here.id if here else 0
        messages = agent.threads.history(self.thread, PAGE_MESSAGES) if here else []
        self._running = [run.id for run in runs if run.thread == self.thread]
        unanswered = messages and messages[-1].role == "user" and not messages[-1].external_id
        self._unanswered = messages[-1].id if unanswered else None
        self._newest = int(messages[-1].id) if messages else 0
        # Until a retry has its reply, the thread shows what it is to replace.
        retries = [run.id for run in runs if run.id in self._running and run.id > self._newest]
        listed = [each for each in threads if self._find in each.name.casefold()]
        listed.sort(key=lambda each: (each.name != MAIN, each.last_time is not None))
        queued = agent.inbox.waiting(self.thread)
        connected = is_configured(agent.settings.model)
        return {
            "known": self._known,
            "messages": self._messages(messages, stamp, here.messages if here else 0),
            "threads": render(
                "threads",
                threads=listed[:LISTED_THREADS],
                more=len(listed[LISTED_THREADS:]),
                current=self.thread,
                now=datetime.now(agent.memory.zone),
                busy={run.thread for run in runs},
            ),
            "retrying": render("retrying", retrying=agent.inspection.items(retries)),
            "queued": render("queued", queued=queued, busy=bool(self._running)),
            "versions": render(
                "versions", has_any=here and agent.threads.has_branches(self.thread)
            ),
            "welcome": render("welcome", connected=connected, is_empty=not (messages or queued)),
            "waiting": waiting_html(agent, self.thread),
        }

    def draw(self) -> dict[str, Any]:
        known = {turn.run_id: turn for turn in self.hub.turns(self.thread)}
        # A turn that another process runs shows as busy, without its words.
        turns = [known.get(key) or LiveTurn(key, self.thread) for key in self._running[:1]]
        # The turn of the unanswered message, or a retry that failed since the last one.
        newest = max(known, default=0)
        last = known.get(newest if newest > self._newest else int(self._unanswered or 0))
        return {
            "busy": bool(turns),
            "activity": render("activity", turns=turns),
            "draft": render("draft", turns=turns),
            "problem": render(
                "problem",
                unanswered=not turns and self._unanswered,
                problem=last.problem if last and not turns else "",
                refusal=self.hub.refusals.get(self.thread),
            ),
        }

    def _messages(self, messages: list[Message], stamp: Stamp, length: int) -> dict[str, Any]:
        """The page's ids, with the HTML of those that the browser does not have."""
        if stamp.erasures != self._erasures:
            self._erasures, self._shown = stamp.erasures, {}
        finished = {turn.reply_id for turn in self.hub.turns(self.thread)}
        had, self._shown = self._shown, {each.id: each.id in finished for each in messages}
        return {
            "ids": list(self._shown),
            "html": {
                each.id: message_html(self.hub, self.thread, each)
                for each in messages
                if had.get(each.id) != self._shown[each.id]
            },
            "more": length > PAGE_MESSAGES,
            "erasures": stamp.erasures,
        }
