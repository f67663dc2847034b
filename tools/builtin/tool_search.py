"""Finds tools by their words and their meaning, for the model's `tool_search`."""

import json
import logging
import math
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ...config.errors import InputError, ModelError
from ...memory.index.terms import subject_terms, terms_of
from ...models.encoders import Embedder
from ...models.onnx_model import Floats
from ...models.tokens import count_tokens, head_within
from ...record.runs import tool_stats
from ..schemas import properties_of
from ..tool import Tool, ToolContext

log = logging.getLogger(__name__)

_WHOLE, _BEST, _MOST = 5, 15, 20
_RESULT_TOKENS, _RESULT_CHARS = 1_500, 12_000
_NAMES_TOKENS, _HEAD_TOKENS = 80, 20
# Scores are added, not ranks: one everyday word in common must not outvote the meaning.
_WORDS_WEIGHT = 0.5
_QUERY_CHARS = 500
_GIST_CHARS = 200
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[_\W]+")


class ToolIndex:
    """Ranks tools for a query. It embeds a tool when it first meets it in a search."""

    def __init__(self) -> None:
        self._vectors: dict[str, Floats] = {}
        self._embedding = threading.Lock()

    def ranked(self, query: str, tools: Sequence[Tool], embedder: Embedder | None) -> list[Tool]:
        """The best first. A tool that the query names comes before all others."""
        scores = _by_words(query, tools) * _WORDS_WEIGHT
        if embedder:
            try:
                scores = scores + self._by_meaning(query, tools, embedder)
            except ModelError as error:
                log.warning("Tools are searched by their words alone. %s", error)
        words = set(re.findall(r"[\w-]+", query))
        named = np.array([_is_named(tool, query, words) for tool in tools])
        order = np.lexsort((-scores, ~named)).tolist()
        return [tools[at] for at in order if named[at] or scores[at] > 0]

    def _by_meaning(self, query: str, tools: Sequence[Tool], embedder: Embedder) -> Floats:
        """1 for the same meaning, and 0 for none in common."""
        gists = [_gist(tool) for tool in tools]
        with self._embedding:
            if new := sorted(set(gists) - self._vectors.keys()):
                self._vectors.update(zip(new, embedder.embed(new), strict=True))
        vectors = np.stack([self._vectors[gist] for gist in gists])
        return (vectors @ embedder.embed_query(query) - embedder.floor) / (1 - embedder.floor)


@dataclass(frozen=True)
class ToolSearch:
    index: ToolIndex
    result_tokens: int
    findable: list[Tool] = field(default_factory=list)

    def tools(self) -> list[Tool]:
        tool = partial(Tool.of, risk="read", external=False)
        search = tool(self.tool_search, role="find_tools", result_chars=_RESULT_CHARS)
        return [search, tool(tool_run)]

    def tool_search(self, context: ToolContext, query: str) -> str:
        """Find more tools, by what you want done or by name. Search before you say that you
        cannot do something."""
        if not (query := query.strip()[:_QUERY_CHARS]):
            raise InputError("Say in a few words what the tool should do.")
        memory = context.memory
        embedder = memory.search.embedder if memory.settings.recall.enabled else None
        found = _shortlist(self.index.ranked(query, self.findable, embedder))
        if not found:
            return "No tool matches. Try other words."
        with memory.record.read() as db:
            guides = tool_stats.guides(db)
        context.external = not all(tool.is_trusted for tool in found)
        lines, room = [], min(self.result_tokens * 3 // 4, _RESULT_TOKENS)
        for tool in found[:_WHOLE]:
            line = _described(tool, guides.get(tool.name))
            if lines and count_tokens(line) > room - _NAMES_TOKENS:
                break
            lines.append(line)
            room -= count_tokens(line)
        names = "".join(f"{tool.name} " for tool in found[len(lines) :])
        if others := head_within(names, max(room - _HEAD_TOKENS, 0)).rpartition(" ")[0]:
            lines.append(f"Further matches, whose arguments a search by name shows: {others}")
        return "\n".join(lines)


def tool_run(name: str, arguments: str = "{}") -> str:
    """Call a tool that tool_search found. arguments is a JSON object that fits its parameters."""
    # A well-formed call never comes here: the journal reads it as a call of the real tool.
    raise InputError("Give the name of a tool that tool_search found, and its arguments.")


def _shortlist(ranked: list[Tool]) -> list[Tool]:
    """The best, then the best of other servers: "drive" matches every tool of one named so."""
    firsts: dict[str, int] = {}
    for at, tool in enumerate(ranked):
        firsts.setdefault(tool.name.rpartition("__")[0], at)
    places = dict.fromkeys([*range(_BEST), *firsts.values(), *range(_MOST)])
    return [ranked[at] for at in places if at < len(ranked)][:_MOST]


def _by_words(query: str, tools: Sequence[Tool]) -> Floats:
    """BM25, as a share of the most that the query's words could score."""
    from rank_bm25 import BM25Plus

    texts = [terms_of(_words(tool)) or [tool.name] for tool in tools]
    terms = subject_terms(_WORD_START.sub(" ", query))
    index = BM25Plus(texts, delta=0)
    most = sum(index.idf.get(term, math.log(len(tools) + 1)) for term in terms) * (index.k1 + 1)
    return (index.get_scores(terms) / (most or 1)).astype(np.float32)


def _is_named(tool: Tool, query: str, words: set[str]) -> bool:
    """Whether the query names the tool. A plain word such as `search` must be all of it."""
    names = {tool.name, tool.name.rpartition("__")[2]}
    return query in names or any(name in words and not name.isalpha() for name in names)


def _as_words(name: str) -> str:
    return _WORD_START.sub(" ", name.removeprefix("mcp__")).strip()


def _words(tool: Tool) -> str:
    """The text that a tool is searched by. The name counts twice."""
    arguments = map(_as_words, properties_of(tool.parameters))
    return " ".join([_as_words(tool.name), _as_words(tool.name), tool.description, *arguments])


def _gist(tool: Tool) -> str:
    return f"{_as_words(tool.name)}: {' '.join(tool.description.split())[:_GIST_CHARS]}"


def _described(tool: Tool, guide: str | None) -> str:
    entry = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    if guide:
        entry["experience"] = guide
    return json.dumps(entry, ensure_ascii=False, separators=(",", ":"))
