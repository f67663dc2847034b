import importlib
import sys

from hypothesis import given
from hypothesis import strategies as st


def drawn():
    examples = []

    @given(st.lists(st.floats(allow_nan=False), min_size=10, max_size=10))
    def collect(example):
        examples.append(example)

    collect()
    return examples


def test_examples_do_not_depend_on_which_modules_are_loaded(tmp_path, monkeypatch):
    before = drawn()
    literals = [(number + 0.25, number, f"word{number}") for number in range(1000, 1100)]
    (tmp_path / "loaded_later.py").write_text(f"LITERALS = {literals}")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("loaded_later")
    try:
        assert drawn() == before
    finally:
        del sys.modules["loaded_later"]
