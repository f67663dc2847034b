"""The window: the newest messages of a branch, which the prompt holds word for word."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

from ..record import withdrawal
from ..record.branches import Branch
from ..record.database import Record
from ..record.details import MessageDetail
from ..record.items import Item
from .budgets import Budgets

_FRAME_TOKENS = 8  # The role, and the date before the owner's messages.
_PAGE_MESSAGES = 500
_CACHED_THREADS = 64


@dataclass(frozen=True)
class Window:
    branch: Branch
    after: int
    """The position it was asked to start after."""
    messages: list[Item]
    """Oldest first. If it is far over its budget, only the newest are here."""
    tokens: int
    revision: int

    def start_keeping(self, tokens: int, budgets: Budgets) -> int:
        """The position after which the newest turns come to `tokens`."""
        kept, start = 0, self.branch.length
        for message in reversed(self.messages):
            cost = cost_of(message, budgets)
            if kept and kept + cost > budgets.window:
                break
            kept, start = kept + cost, message.position - 1
            if kept >= tokens and message.role != "assistant":
                break
        return start

    def tokens_after(self, position: int, budgets: Budgets) -> int:
        return _cost([each for each in self.messages if each.position > position], budgets)


def cost_of(message: Item, budgets: Budgets) -> int:
    """The tokens a message takes up in the window, with the tool calls that led to it."""
    if message.text is None:
        return 0
    calls = MessageDetail.of(message.detail).tool_tokens if message.detail else 0
    return min(message.tokens + calls, budgets.message) + _FRAME_TOKENS


def _cost(messages: Sequence[Item], budgets: Budgets) -> int:
    return sum(cost_of(message, budgets) for message in messages)


class Windows:
    """Reads windows. A turn adds two messages to the last one, so only those are read."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._lock = threading.Lock()
        self._last: OrderedDict[int, tuple[Budgets, Window]] = OrderedDict()

    def read(self, thread_id: int, head_id: int, after: int, budgets: Budgets) -> Window:
        with self._lock:
            known_budgets, known = self._last.get(thread_id, (None, None))
        with self._record.read() as db:
            revision = withdrawal.revision(db)
            if known and (known_budgets, known.after, known.revision) != (budgets, after, revision):
                known = None
            if known and known.messages and known.messages[-1].id == head_id:
                return known
            branch = Branch.ending_at(db, head_id)
            last = known.messages[-1] if known and known.messages else None
            if not (last and branch.holds(last.thread_id, last.position)):
                known = None
            start = known.branch.length if known else after
            messages: list[Item] = []
            tokens, end = 0, branch.length
            while end > start and tokens <= budgets.window:
                page = branch.messages(db, max(start, end - _PAGE_MESSAGES), end)
                messages[:0] = page
                tokens, end = tokens + _cost(page, budgets), end - _PAGE_MESSAGES
        if known and end <= start:
            messages, tokens = known.messages + messages, known.tokens + tokens
        window = Window(branch, after, messages, tokens, revision)
        with self._lock:
            self._last[thread_id] = (budgets, window)
            self._last.move_to_end(thread_id)
            if len(self._last) > _CACHED_THREADS:
                self._last.popitem(last=False)
        return window
