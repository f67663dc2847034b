import re

import nbformat
import pytest
from helpers import ROOT
from nbclient import NotebookClient

from everthread.config.settings import Settings
from everthread.graphs.turn import build_turn
from everthread.ui.notebook import draw, show

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
SHOWN = {
    "1": ["spare key with Marta", "semantic #", "Left to erase: {}"],
    "2": ["<svg", "temporal #", "Finished the half marathon", "image/png"],
    "3": ["plan-b: I have a free week in May. → Let us go to Oslo.", "until 2025-06-01"],
    "4": ["<svg", "weather", "3 words"],
}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebooks_are_stored_without_outputs(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebooks_run_with_no_key(path, home, tmp_path, monkeypatch, request):
    if path.name[0] != "1":  # One run of the real local model is enough.
        request.getfixturevalue("model")
    monkeypatch.setenv("EVERTHREAD_LOCAL_MODEL__REPLY_TOKENS", "12")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, timeout=900, startup_timeout=300).execute(cwd=str(tmp_path))
    shown = str([cell.get("outputs") for cell in notebook.cells])
    assert [text for text in SHOWN[path.name[0]] if text not in shown] == []
    assert not re.search("<script|<img|<link|@import", shown) and not home.exists()


def test_stored_text_is_shown_as_text(memory):
    hit = memory.remember("<img src=x onerror=alert(1)> costs $5")
    for html in (hit._repr_html_(), show([hit])._repr_html_()):
        assert "&lt;img src=x" in html and "<img" not in html


def test_a_graph_is_drawn_with_its_subgraphs():
    picture = draw(build_turn(Settings()).compile())._repr_html_()
    assert all(f">{name}<" in picture for name in ("semantic", "compress", "tools"))
