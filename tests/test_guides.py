"""What the README and the guides tell an owner to type is accepted."""

import re
import shlex
from functools import cache

import pytest
import typer
from helpers import ROOT

from everthread.cli.main import app
from everthread.config.loading import flatten
from everthread.config.settings import Settings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs/guides").glob("*.md"))]
FENCE = re.compile(r"```(\w*)\n(.*?)```", re.S)


def typed_in(text):
    """The arguments of each `everthread` or `run.py` command, in shell blocks and in sentences."""
    lines = re.findall(r"`([^`]+)`", FENCE.sub("", text))
    for language, block in FENCE.findall(text):
        prompt = {"sh": "", "console": r"\$ "}.get(language)
        if prompt is not None:
            lines += re.findall(rf"^ *{prompt}(.+)", block, re.M)
    found = (re.fullmatch(r"(?:everthread|python3 run\.py(?! test)) (.+)", x, re.S) for x in lines)
    return [words for each in found if each and (words := shlex.split(each[1], comments=True))]


@cache
def root_command():
    return typer.main.get_command(app)


def parse(words):
    """Reads a command line as the program does, without running it."""
    command, context = root_command(), None
    while True:
        context = command.make_context(command.name, list(words), parent=context)
        if not (rest := [*context._protected_args, *context.args]):
            return
        _, command, words = command.resolve_command(context, rest)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_line_parses(page):
    commands = typed_in(page.read_text("utf-8"))
    settings = {key for key, _ in flatten(Settings().model_dump())}
    assert commands
    for words in commands:
        try:
            parse(words)
        except typer.TyperException as error:
            pytest.fail(f"everthread {shlex.join(words)}: {error.format_message()}")
        if words[:2] == ["config", "set"]:
            assert words[2] in settings


@pytest.mark.parametrize(
    "line", ["remembr x", "jobs ad x", "jobs add x --when 9", "correct 6", "why 1 2", "--hom x why"]
)
def test_a_wrong_command_line_is_noticed(line):
    (words,) = typed_in(f"Run `everthread {line}`.")
    with pytest.raises(typer.TyperException):
        parse(words)
