"""The shape of the source, where import-linter cannot see it."""

import ast
import tomllib
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
FOLDERS = [name.removeprefix("everthread.") for name in PACKAGES]


@pytest.fixture(scope="module")
def sources():
    """Each file's text and syntax tree, by its module's parts."""
    found = {}
    for path in (path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")):
        text = path.read_text(encoding="utf-8")
        found[path.relative_to(ROOT).with_suffix("").parts] = text, ast.parse(text)
    return found


def imported_by(module, sources):
    for node in ast.walk(sources[module][1]):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = (*module[: -node.level], *(node.module.split(".") if node.module else ()))
            for name in node.names:
                choices = (*base, name.name), (*base, name.name, "__init__"), base
                yield next((each for each in choices if each in sources), (*base, "__init__"))


def test_no_files_import_each_other_in_a_circle_even_for_types_or_late(sources):
    graph = {module: set(imported_by(module, sources)) for module in sources}

    assert set(TopologicalSorter(graph).static_order()) == set(sources)


def test_no_top_folder_has_over_a_third_of_the_source(sources):
    lines = Counter()
    for module, (text, _) in sources.items():
        lines[module[0]] += text.count("\n")

    assert [name for name, count in lines.items() if count > lines.total() / 3] == []


def test_no_interface_reaches_the_record_through_the_agent(sources):
    reaching = {
        module
        for module, (_, tree) in sources.items()
        if module[0] in ("cli", "ui", "telegram_bot")
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and ast.unparse(node).endswith("memory.record")
    }

    assert reaching == set()


def test_no_two_public_classes_share_a_name(sources):
    names = Counter(
        node.name
        for _, tree in sources.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )

    assert [name for name, count in names.items() if count > 1] == []
