"""Asks the owner's search engine."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, urlsplit

from ...config.errors import InputError, SettingsError, one_line
from ...config.sections import Engine, SearchSettings
from .download import Download, download

RESULTS = 8
QUERY_CHARS = 400
ADDRESSES = {
    "duckduckgo": "https://html.duckduckgo.com/html/",
    "brave": "https://api.search.brave.com/res/v1/web/search",
}

_SNIPPET_CHARS = 280
_TITLE_CHARS = 120
_FAILED_ENGINES_CHARS = 200
_TAKEN_FOR_A_ROBOT = (
    "DuckDuckGo blocked the search: it takes Everthread for a robot. Set search.api_key for Brave, "
    "or search.base_url for SearXNG. Tell the owner so."
)
_MEANINGS = {
    **{("duckduckgo", status): _TAKEN_FOR_A_ROBOT for status in (202, 403, 429)},
    ("brave", 401): "Check search.api_key.",
    ("brave", 422): "Check search.api_key.",
    ("brave", 429): "The key's rate or quota is used up.",
    ("searxng", 403): "Add json to search.formats in its settings.yml.",
    ("searxng", 429): "Its limiter blocked the search. Add this machine to its pass_ip list.",
}


@dataclass(frozen=True)
class SearchResult:
    title: str
    url: str
    snippet: str


async def search(settings: SearchSettings, engine: Engine, query: str) -> list[SearchResult]:
    if not 0 < len(query := query.strip()) <= QUERY_CHARS:
        raise InputError(f"A query has 1 to {QUERY_CHARS} characters.")
    answer = await _ask(settings, engine, query)
    if answer.status != 200:
        meaning = _MEANINGS.get((engine, answer.status), "")
        raise InputError(
            f"The search engine ({engine}) answered {answer.status}. {meaning}".strip()
        )
    try:
        found = {each.url: each for each in _PARSERS[engine](answer.body)}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"The search engine ({engine}) gave no list of results.") from None
    return [each for url, each in found.items() if url.startswith("http")][:RESULTS]


def listing(found: list[SearchResult]) -> str:
    """The results as a model reads them."""
    entries = (f"{each.title}\n{each.url}\n{each.snippet}".strip() for each in found)
    return "\n\n".join(entries) or "Nothing was found."


async def _ask(settings: SearchSettings, engine: Engine, query: str) -> Download:
    if not (url := settings.base_url or ADDRESSES.get(engine)):
        raise SettingsError(f"Set search.base_url to the address of {engine}.")
    if engine == "duckduckgo":
        return await download(url, None, "POST", data={"q": query, "b": ""})
    if engine == "searxng":
        url = url.rstrip("/").removesuffix("/search") + "/search"
        return await download(url, None, params={"q": query, "format": "json"})
    if not settings.api_key:
        raise SettingsError("Brave needs search.api_key.")
    key = settings.api_key.get_secret_value()
    headers = {"X-Subscription-Token": key, "Accept": "application/json"}
    return await download(url, None, params={"q": query, "count": RESULTS}, headers=headers)


def _brave(body: bytes) -> Iterable[SearchResult]:
    results = json.loads(body).get("web", {}).get("results", ())
    return (
        _result(_unmarked(each["title"]), each["url"], _unmarked(each.get("description") or ""))
        for each in results
    )


def _searxng(body: bytes) -> Iterable[SearchResult]:
    answer = json.loads(body)
    results = answer["results"]
    # It answers 200 even when every engine behind it has refused.
    if not results and (failed := answer.get("unresponsive_engines")):
        causes = one_line(
            ", ".join(f"{name}: {why}" for name, why in failed), _FAILED_ENGINES_CHARS
        )
        raise InputError(
            f"SearXNG has no results, but some of its engines were blocked or failed ({causes}). "
            "Tell the owner to try later, or to enable other engines in its settings.yml."
        )
    return (
        _result(each.get("title") or "", each.get("url") or "", each.get("content") or "")
        for each in results
    )


def _duckduckgo(body: bytes) -> Iterator[SearchResult]:
    page = _parsed(body.decode("utf-8", "replace"))
    if page.select_one("[class^=anomaly-modal]"):  # Its challenge, which may come with a 200.
        raise InputError(_TAKEN_FOR_A_ROBOT)
    if not page.select_one(".result, .no-results"):  # A changed layout.
        raise ValueError
    for result in page.select(".result:not(.result--ad)"):
        if link := result.select_one("a.result__a"):
            target = parse_qs(urlsplit(link["href"]).query).get("uddg", [link["href"]])[0]
            snippet = result.select_one(".result__snippet")
            yield _result(link.get_text(), target, snippet.get_text() if snippet else "")


def _result(title: str, url: str, snippet: str) -> SearchResult:
    title, snippet = " ".join(title.split()), " ".join(snippet.split())
    return SearchResult(title[:_TITLE_CHARS], "%20".join(url.split()), snippet[:_SNIPPET_CHARS])


def _unmarked(html: str) -> str:
    return _parsed(f"<p>{html}").get_text()


def _parsed(html: str) -> Any:
    from bs4 import BeautifulSoup

    return BeautifulSoup(html, "html.parser")


_PARSERS = {"brave": _brave, "searxng": _searxng, "duckduckgo": _duckduckgo}
