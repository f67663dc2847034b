import shutil
from pathlib import Path

import pytest

from everthread.config.errors import InputError

CHAT = (
    "#tabchat\n"
    "1\t2026-03-15T14:30:00Z\tAnna\tI start at Miro in May\n"
    "2\t2026-03-15T14:31:00Z\tBo\tCongratulations\n"
)


@pytest.fixture
def chats(tmp_path, monkeypatch):
    """An empty folder, and an installed package that offers an importer."""
    (info := tmp_path / "site" / "tab_chat-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: tab-chat\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[everthread.importers]\ntabs = tab_chat:TabChat\n")
    shutil.copy(Path(__file__).with_name("tab_chat.py"), info.parent)
    monkeypatch.syspath_prepend(info.parent)
    (folder := tmp_path / "chats").mkdir()
    return folder


def test_an_importer_is_added_by_entry_point(chats, bring, stored):
    (chats / "work.tab").write_text(CHAT)
    report = bring(chats, me="Bo")
    assert (report.format, report.imported) == ("TabChat", 2)
    assert stored()["TabChat: work"] == [
        ("Anna", "other", "I start at Miro in May"),
        ("Bo", "owner", "Congratulations"),
    ]
    again = bring(chats / "work.tab", me="Bo")
    assert (again.imported, again.already_stored) == (0, 2)


def test_a_file_that_an_added_importer_cannot_read_stores_nothing(chats, bring, stored):
    (chats / "work.tab").write_text(CHAT + "3\tcut off\n")
    with pytest.raises(InputError, match=r"work\.tab: is not laid out as TabChat writes it"):
        bring(chats)
    assert "TabChat: work" not in stored()
