"""Tells from the record's links which messages of the history a request carries."""

import re
from collections.abc import Iterator

from everthread.agent import Agent

STATEMENTS = ("message", "fact", "pin", "profile", "commitment")
"""The kinds that state what a message said. A summary may have left the point out."""

_SUMMARIES = ("entity", "observation", "episode")
_FIRST_ID = re.compile(r"^[^#\n]*#(\d+)", re.M)
_TELLING_CHARS = 20  # A shorter text may be in a request by chance, so it counts only by its id.


class Memories:
    """All that an agent holds, with the messages behind each."""

    def __init__(self, agent: Agent) -> None:
        hits = agent.inspection.items(range(1, agent.inspection.stamp().newest + 1))
        self.hits = {hit.id: hit for hit in hits}
        self._profile = agent.night.profile.lines()

    def carried_by(self, request: str) -> dict[str, list[str]]:
        """For each message, by its id in the history, the memories that carry it, as `fact #7`."""
        named, words = set(_FIRST_ID.findall(request)), _squeezed(request)
        shown = [
            (hit.kind, hit.id, [hit.id])
            for hit in self.hits.values()
            if hit.kind in STATEMENTS + _SUMMARIES
            if hit.id in named or (len(hit.text) >= _TELLING_CHARS and _squeezed(hit.text) in words)
        ]
        shown += [
            ("profile", str(line.id), list(map(str, line.facts)))
            for line in self._profile
            if _squeezed(line.text) in words
        ]
        carried: dict[str, list[str]] = {}
        for kind, key, ids in shown:
            for message in dict.fromkeys(self._messages_behind(ids, set())):
                carried.setdefault(message, []).append(f"{kind} #{key}")
        return carried

    def _messages_behind(self, ids: list[str], seen: set[str]) -> Iterator[str]:
        for key in ids:
            if key not in seen and (hit := self.hits.get(key)):
                seen.add(key)
                if hit.kind != "message":
                    yield from self._messages_behind(hit.sources, seen)
                elif hit.external_id:
                    yield hit.external_id


def _squeezed(text: str) -> str:
    return " ".join(text.replace("⏎", " ").split())
