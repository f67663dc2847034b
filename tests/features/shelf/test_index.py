import re
import runpy
from datetime import date

import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st

from everthread.features.shelf import catalogue
from everthread.features.shelf.entries import ShelfEntry, newest_first
from everthread.models.tokens import count_tokens

WORDS = st.builds(str.__mul__, st.text("ab [<)я漢 ", min_size=1, max_size=9), st.integers(1, 99))


@given(st.lists(st.tuples(WORDS, WORDS, st.dates()), max_size=60), st.integers(200, 2_000))
def test_no_text_takes_an_entry_or_the_prompt_past_its_ceiling(episodes, ceiling):
    entries = newest_first(
        [
            ShelfEntry(
                id=n,
                state="shelved",
                shelf="shared",
                path=f"topics/{n:050}.md",
                title=title,
                digest=digest,
                date=day,
            )
            for n, (title, digest, day) in enumerate(episodes)
        ]
    )
    assert count_tokens(catalogue.section(entries, ceiling)) <= ceiling
    pages = catalogue.pages(entries)
    assert all(count_tokens(line) <= 80 for line in re.findall("(?m)^- .*", pages.pop("INDEX.md")))
    assert len(re.findall(r"\]\(\.\./topics/", "".join(pages.values()))) == len(entries)


@pytest.mark.slow
def test_a_year_of_500_episodes_fits_the_index_and_each_is_found(agent, model, folder, faults):
    year = list(runpy.run_path(str(ROOT / "benchmarks" / "shelf.py"))["year"]())
    (folder / "topics").mkdir(parents=True)
    for number, (text, _) in enumerate(year):
        (folder / "topics" / f"{number}.md").write_text(text, encoding="utf-8")
        if number % 40 == 19:
            agent.shelf.sync()
            assert count_tokens((folder / "INDEX.md").read_text(encoding="utf-8")) <= 2_000
    agent.ask("Hello")
    agent.work()
    assert count_tokens(re.search("(?s)<shelf>.*</shelf>", model.prompt)[0]) <= 2_000
    assert (len(year), agent.shelf.episodes()[0].date, faults()) == (500, date(2025, 12, 31), [])
    months = "".join(map(agent.shelf.read, re.findall(r"index/[\d-]+\.md", agent.shelf.index())))
    for number, (_, question) in enumerate(year):
        path = f"topics/{number}.md"
        assert f"/{path})" in months
        assert path in [hit.details.get("path") for hit in agent.memory.recall(question, limit=5)]
