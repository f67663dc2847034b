import re
import runpy
from urllib.parse import unquote

import pytest
from folder_chat import FolderChat, channels_running
from helpers import ROOT
from markdown_it import MarkdownIt

from everthread.config.loading import flatten
from everthread.config.settings import Settings

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
# tests/agent/test_hosting.py runs those of the section on LangGraph.
PYTHON = (ROOT / "docs/reference/python.md").read_text("utf-8").split("\n## LangGraph\n")[0]
EXAMPLES = re.findall(r"```python\n(.*?)```", PYTHON, re.S)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_python_examples_run(example, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert bool(model.asked()) is ("agent.ask" in example or "agent.submit" in example)


def test_the_example_channel_pairs_and_answers(agent, cli, tmp_path, monkeypatch):
    chat = FolderChat(tmp_path, monkeypatch)
    with channels_running(agent):
        chat.pair(cli)
        chat.write("Hello")
        assert chat.shown("Noted.")


def test_the_example_importer_and_arm_work(tmp_path, monkeypatch, open_agent):
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    _, importer, arm = re.findall(r"```python\n(.*?)```", page, re.S)
    (info := tmp_path / "site" / "tabs-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: tabs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[everthread.importers]\ntabs = doc_parts:TabChat\n")
    (info.parent / "doc_parts.py").write_text(importer + arm)
    monkeypatch.syspath_prepend(info.parent)
    (chat := tmp_path / "chat.tab").write_text("#tabchat\n1\t2026-03-01T10:00:00Z\tBo\tKayaks!\n")

    agent = open_agent(recall__arms=["doc_parts:newest"])
    agent.memory.import_file(chat)

    (hit,) = agent.memory.recall("anything", limit=1)
    assert (hit.speaker, hit.text, list(hit.arms)) == ("Bo", "Kayaks!", ["doc_parts:newest"])


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(ROOT / "docs/generate.py"))


def test_the_generated_pages_are_current(generator):
    for page, text in generator["pages"]().items():
        assert page.read_text("utf-8") == text, "Run `python docs/generate.py`."


def test_every_setting_is_documented():
    page = (ROOT / "docs/reference/settings.md").read_text("utf-8")
    names = {key.rpartition(".")[2] for key, _ in flatten(Settings().model_dump())}
    assert {name for name in names if not re.search(rf"[`.\[]{name}[`.\]]", page)} == set()


def test_a_setting_without_a_meaning_is_refused(generator):
    class Section:
        explained: int = 1
        """How many."""
        bare: int = 2

    assert generator["meaning"](Section, "explained") == "How many."
    with pytest.raises(LookupError, match="bare has no meaning"):
        generator["meaning"](Section, "bare")


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def anchors_of(page):
    """The ids that GitHub gives to its headings."""
    tokens = tokens_of(page)
    titles = [tokens[at + 1].content for at, x in enumerate(tokens) if x.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    inline = [each for token in tokens_of(page) for each in token.children or ()]
    links = [x.attrs.get("href") or x.attrs["src"] for x in inline if {"href", "src"} & {*x.attrs}]
    broken = []
    for link in (each for each in links if not re.match(r"[a-z]+:", each)):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_between_pages_lead_somewhere(page):
    assert broken_links(page) == []


def test_a_missing_page_or_heading_is_a_broken_link(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "# The `[web]` part\n\n[a](#the-web-part) [b](a.md#gone) ![c](c.png) [d](https://d.test)"
    )
    assert broken_links(page) == ["a.md#gone", "c.png"]


def test_the_pages_that_the_source_names_exist():
    folders = [each.parent for each in ROOT.glob("*/py.typed")] + [ROOT / "deploy"]
    files = [
        x for each in folders for x in each.rglob("*") if x.suffix in (".py", ".html", ".yaml")
    ]
    named = {x for file in files for x in re.findall(r"docs/[\w/-]+\.md", file.read_text("utf-8"))}
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []
