"""A page's accessibility tree, as lines of text and as the elements that can be acted on."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...config.errors import one_line

FIELDS = ("textbox", "searchbox", "spinbutton")
BUTTONS = ("button", "link", "checkbox", "radio", "switch", "tab", "menuitem")

_CONTROLS = (*FIELDS, *BUTTONS, "combobox", "listbox", "option", "slider", "treeitem")
_STATES = ("checked", "disabled", "expanded", "invalid", "pressed", "required", "selected")
_GROUPS = ("generic", "list", "listitem", "rowgroup", "paragraph")
"""Their roles tell a reader nothing, and take room."""
_NAME_CHARS = 100

_Node = dict[str, Any] | str
"""As Playwright's `aria_snapshot_json` gives it."""


@dataclass(frozen=True)
class PageElement:
    """Something to click or fill in."""

    role: str
    name: str
    ref: str
    """Playwright's handle on it, until the page changes."""

    @property
    def label(self) -> str:
        """What a call names it by, so that the owner who approves can tell what it is."""
        return " ".join(filter(None, (self.role, self.name and f"'{self.name}'", f"#{self.ref}")))


@dataclass
class PageTree:
    """One reading of a page."""

    url: str = ""
    lines: list[str] = field(default_factory=list)
    elements: dict[str, PageElement] = field(default_factory=dict)
    """By label."""
    links: dict[int, str] = field(default_factory=dict)
    """The address of the link on each line that has one."""

    def add(self, nodes: Sequence[_Node], passwords: Collection[str], depth: int = 0) -> None:
        for node in nodes:
            if isinstance(node, str) or node["role"] == "text":
                self.lines.append(" " * depth + " ".join(_words(node, passwords)))
                continue
            children, line = node.get("children", ()), self._line(node, passwords)
            is_plain = node["role"] in ("link", "button") and not any(map(_has_control, children))
            if line in _GROUPS:
                self.add(children, passwords, depth)
                continue
            if node["role"] == "row" and children and all(map(_is_text, children)):
                cells = (" ".join(_words(each, passwords)) for each in children)
                self.lines.append(" " * depth + " | ".join(cells))
                continue
            role, _, text = line.partition(": ")
            if url := node.get("url"):
                self.links[len(self.lines)] = url
            self.lines.append(" " * depth + (text if role in _GROUPS and text else line))
            if not is_plain or len(" ".join(_words(node, passwords))) > _NAME_CHARS:
                self.add(children, passwords, depth + 1)

    def matching(self, words: str) -> list[str]:
        """The lines that have these words, with their neighbours and their links' addresses."""
        hits = (at for at, line in enumerate(self.lines) if words.casefold() in line.casefold())
        near = {at for hit in hits for at in range(hit - 2, hit + 4) if 0 <= at < len(self.lines)}
        return [f"{self.lines[at]} {self.links.get(at, '')}".rstrip() for at in sorted(near)]

    def _line(self, node: dict[str, Any], passwords: Collection[str]) -> str:
        role, name, text = node["role"], node.get("name", ""), node.get("text", "")
        if text in passwords:
            text = "(a password)"
        if "ref" in node and (role in _CONTROLS or node.get("cursor") == "pointer"):
            if not name and role in (*FIELDS, "combobox"):
                name = node.get("placeholder", "")
            elif not name:
                name = " ".join(_words(node, passwords))
            element = PageElement(role, one_line(name, _NAME_CHARS) if name else "", node["ref"])
            self.elements[element.label] = element
            line = element.label
            if text == element.name:
                text = ""
        else:
            line = f"{role} {json.dumps(name, ensure_ascii=False)}" if name else role
        line += "".join(f" [{state}]" for state in _STATES if node.get(state))
        return f"{line}: {text}" if text else line


def _words(node: _Node, passwords: Collection[str]) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif said := node.get("name") or node.get("text"):
        if said not in passwords:
            yield said
    else:
        for child in node.get("children", ()):
            yield from _words(child, passwords)


def _is_text(cell: _Node) -> bool:
    return isinstance(cell, str) or not (cell.get("children") or cell.get("cursor"))


def _has_control(node: _Node) -> bool:
    if isinstance(node, str):
        return False
    return node["role"] in _CONTROLS or any(map(_has_control, node.get("children", ())))
