import asyncio
from urllib.parse import parse_qs

import pytest
from websites import Serve, redirect

from everthread.config.errors import InputError
from everthread.config.sections import SearchSettings
from everthread.tools.web.search import ADDRESSES, SearchResult
from everthread.tools.web.search import search as search_with

FERRY = SearchResult("Ferry & fares", "https://ferry.test/a?b=1&c=2", "Leaves at seven")
DUCK = """<div class="result result--ad"><a class="result__a" href="https://ad.test">Buy</a></div>
<div class="result web-result"><h2><a class="result__a"
 href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fferry.test%2Fa%3Fb%3D1%26c%3D2&amp;rut=9">Ferry
 &amp; fares</a></h2><a class="result__snippet">Leaves at <b>seven</b></a></div>
<div class="result"><a class="result__a" href="https://plain.test/">Plain</a></div>"""


@pytest.fixture
def search(site, monkeypatch):
    here = {engine: f"{site.url}/{engine}" for engine in ("duckduckgo", "brave")}
    assert set(ADDRESSES) <= set(here)
    monkeypatch.setattr("everthread.tools.web.search.ADDRESSES", here)

    def search_(query="ferry", **chosen):
        settings = SearchSettings(**chosen)
        return asyncio.run(search_with(settings, settings.chosen, query))

    return search_


def test_with_no_settings_it_needs_no_key(site, search):
    site.pages["/duckduckgo"] = DUCK
    assert search("паром & co") == [FERRY, SearchResult("Plain", "https://plain.test/", "")]
    assert parse_qs(site.visits[0].body.decode())["q"] == ["паром & co"]


def test_a_key_chooses_brave(site, search):
    result = {"title": "Ferry &amp; fares", "url": FERRY.url}
    result["description"] = "Leaves at <strong>seven</strong>"
    site.pages["/brave"] = {"web": {"results": [result, result]}}
    assert search("a&count=99", api_key="brave-key") == [FERRY]
    assert site.visits[0].query == {"q": "a&count=99", "count": "8"}
    assert site.visits[0].headers["X-Subscription-Token"] == "brave-key"


def test_the_key_follows_no_redirect_and_goes_to_no_other_engine(site, search):
    site.pages["/brave"] = redirect("/elsewhere")
    with pytest.raises(InputError, match="answered 302"):
        search(api_key="brave-key")
    assert search(api_key="brave-key", base_url=site.url) == []
    assert [visit.path for visit in site.visits] == ["/brave", "/search"]
    assert "brave-key" not in str(site.visits[1].headers)


def test_the_model_searches_the_owners_searxng_unasked(site, quick, use):
    results = [{"title": f"Ferry {n}", "url": f"https://ferry.test/{n}"} for n in range(30)]
    site.pages["/search"] = {"results": results}
    seen = use(quick(search__base_url=f"{site.url}/"), "web_search", query="ferry")
    assert "https://ferry.test/7" in seen and "Ferry 8" not in seen and use.asked == []
    assert site.visits[0].query == {"q": "ferry", "format": "json"}


@pytest.mark.parametrize(
    ("page", "problem"),
    [
        (Serve(status=202), "robot. Set search.api_key"),
        ('<div class="anomaly-modal__title">Prove it</div>', "robot. Set search.api_key"),
        ("<form>Prove it</form>", "no list"),
    ],
)
def test_a_challenge_is_not_taken_for_no_results(site, search, page, problem):
    site.pages["/duckduckgo"] = page
    with pytest.raises(InputError, match=problem):
        search()


def test_a_searxng_whose_engines_are_blocked_is_not_taken_for_no_results(site, search, quick, use):
    blocked = {"results": [], "unresponsive_engines": [["google", "Suspended: CAPTCHA"]]}
    site.pages["/search"], agent = blocked, quick(search__base_url=site.url)
    seen = use(agent, "web_search", query="ferry")
    assert "google: Suspended: CAPTCHA" in seen and "Nothing was found" not in seen
    site.pages["/search"] = blocked | {"results": [{"title": "Ferry", "url": FERRY.url}]}
    assert search(base_url=site.url) == [SearchResult("Ferry", FERRY.url, "")]


def test_a_searxng_without_json_is_explained(site, search):
    site.pages["/search"] = Serve(status=403)
    with pytest.raises(InputError, match=r"search\.formats"):
        search(base_url=site.url)


def test_only_what_can_work_is_offered(quick, offered, configure):
    agent = quick()
    assert offered(agent) & {"web_search", "web_fetch", "image_create"} == {
        "web_search",
        "web_fetch",
    }
    configure(search__engine="off", search__fetch=False)
    assert not offered(agent) & {"web_search", "web_fetch"}
