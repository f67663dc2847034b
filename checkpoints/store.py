"""Which checkpoints are kept.

Each turn runs as a LangGraph thread of its own, checkpointed step by step; only the last few are
kept. What lasts is one closing checkpoint a turn, of ids only, saved under the message that ended
it. A turn starts from its parent's, which is all that a fork or a retry needs.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import empty_checkpoint

from .sqlite import SqliteCheckpointer

TURNS_WITH_STEPS = 3

_STEPS = "turn-"
_CLOSING = "after-"
_RECENT = "recent_turns"


def steps_of(message_id: int) -> RunnableConfig:
    """Addresses the steps of the turn that this message began."""
    return {"configurable": {"thread_id": f"{_STEPS}{message_id}"}}


def closing_of(message_id: int) -> RunnableConfig:
    return {"configurable": {"thread_id": f"{_CLOSING}{message_id}", "checkpoint_ns": ""}}


class Checkpoints:
    def __init__(self, place: Path | str) -> None:
        """`place` is an SQLite file, or the address of a PostgreSQL database."""
        if isinstance(place, Path):
            self.saver = SqliteCheckpointer.open(place)
        else:
            from .postgres import PostgresCheckpointer

            self.saver = PostgresCheckpointer.open(place)

    def state_after(self, message_id: int | None) -> dict[str, Any]:
        """The state to go on from. Empty for a message that was imported."""
        found = self.saver.get(closing_of(message_id)) if message_id else None
        return dict(found["channel_values"]) if found else {}

    def open_turn(self, message_id: int, earlier: Iterable[int]) -> dict[str, Any]:
        """The state that the turn starts from, saved at once in case the turn never ends.

        `earlier` is the messages before it, nearest first: a reminder has no state of its own.
        """
        state = self._nearest_state(chain([message_id], earlier))
        recent = [*(each for each in state.pop(_RECENT, []) if each != message_id), message_id]
        self.drop_steps([*recent[:-TURNS_WITH_STEPS], message_id])
        self._save(message_id, {**state, _RECENT: recent[-TURNS_WITH_STEPS:]})
        return state

    def close_turn(self, message_id: int, last_id: int, state: Mapping[str, Any]) -> None:
        """Save the state under the turn's last message: its reply, if it got one."""
        opened = self.state_after(message_id)
        self.saver.delete_thread(f"{_CLOSING}{message_id}")
        self._save(last_id, {**opened, **state})

    def close_continuation(
        self, reply_id: int, earlier: Iterable[int], state: Mapping[str, Any]
    ) -> None:
        """Save the state of a turn that waited while the thread went on: only what it changes."""
        self._save(reply_id, {**self._nearest_state(earlier), **state})

    def leave_branch(self, head_id: int | None, kept_head_id: int | None) -> None:
        """Drop the steps of the turns that a retry replaced."""
        recent = self.state_after(head_id).get(_RECENT, [])
        self.drop_steps(each for each in recent if each > (kept_head_id or 0))

    def drop_steps(self, message_ids: Iterable[int]) -> None:
        for message_id in message_ids:
            self.saver.delete_thread(f"{_STEPS}{message_id}")

    def drop_all_steps(self) -> None:
        """Delete every step, since any of them may quote what has just been erased."""
        self.saver.delete_threads_starting(_STEPS)

    def rename_personalities(self, new_name: Callable[[str], str]) -> None:
        """Rename the loaded personalities in each closing checkpoint."""
        for found in list(self.saver.list(None)):
            thread = found.config.get("configurable", {})["thread_id"]
            state = found.checkpoint["channel_values"]
            names = state.get("personalities", []) if thread.startswith(_CLOSING) else []
            if (renamed := [*map(new_name, names)]) != names:
                self.saver.delete_thread(thread)
                self._save(int(thread.removeprefix(_CLOSING)), {**state, "personalities": renamed})

    def close(self) -> None:
        self.saver.close()

    def copy_into(self, target: "Checkpoints", message_ids: Iterable[int]) -> None:
        for message_id in message_ids:
            if state := self.state_after(message_id):
                target._save(message_id, state)

    def _nearest_state(self, message_ids: Iterable[int]) -> dict[str, Any]:
        return next(filter(None, map(self.state_after, message_ids)), {})

    def _save(self, message_id: int, state: dict[str, Any]) -> None:
        checkpoint = empty_checkpoint()
        checkpoint["channel_values"] = state
        versions: Any = dict.fromkeys(state, checkpoint["id"])
        checkpoint["channel_versions"] = versions
        self.saver.put(
            closing_of(message_id), checkpoint, {"source": "update", "step": 0}, versions
        )
