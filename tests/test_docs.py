import re

import pytest
from folder_chat import FolderChat, channels_running
from helpers import ROOT

from everthread.config.loading import flatten
from everthread.config.settings import Settings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.S)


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


def test_every_setting_is_documented():
    manual = "\n".join(page.read_text("utf-8") for page in PAGES)
    names = {key.rpartition(".")[2] for key, _ in flatten(Settings().model_dump())}
    assert {name for name in names if not re.search(rf"[`.]{name}`|\b{name} = ", manual)} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
