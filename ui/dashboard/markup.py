"""The dashboard's HTML. Every value is escaped, unless it is already `Markup` made here."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from ...agent.messaging import presenters
from ...config.wording import dollars, visible
from .advice import in_page_words
from .prose import code, markdown, plain

_LANGUAGES = {"command": "bash", "code": "python", "diff": "diff", "patch": "diff"}
_GIST_CHARS = 120


def render(template: str, **values: Any) -> Markup:
    """Fill in `templates/<template>.html`."""
    return Markup(_TEMPLATES.get_template(f"{template}.html").render(values))


def join(pieces: Iterable[object]) -> Markup:
    return Markup().join(map(escape, pieces))


def empty(text: str) -> Markup:
    """What stands where there is nothing to list."""
    return Markup('<p class="et-empty">{}</p>').format(text)


def address(page: str, **query: object) -> str:
    """A view's address. The browser adds the agent and the thread."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"/?{urlencode({'page': page, **given})}"


def link(label: object, page: str, *, style: str = "et-link", **query: object) -> Markup:
    """A link to a view. `style` is its class, such as `et-button quiet`."""
    return Markup('<a class="{}" href="{}">{}</a>').format(style, address(page, **query), label)


def action(label: object, path: str, *, style: str = "", ask: str = "", **fields: object) -> Markup:
    """A button that posts the fields to a route under /ui. `ask` is a question to put first."""
    hidden = Markup('<input type="hidden" name="{}" value="{}">')
    return Markup(
        '<form data-post="/ui/{}" data-ask="{}">{}<button class="et-button {}">{}</button></form>'
    ).format(path, ask, join(hidden.format(*each) for each in fields.items()), style, label)


def sheet_button(label: object, path: str, *, style: str = "", **query: object) -> Markup:
    """A button that opens the answer of a route under /ui in a dialog."""
    return Markup(
        '<button type="button" class="et-button {}" data-sheet="{}?{}">{}</button>'
    ).format(style, f"/ui/{path}", urlencode(query), label)


def icon(name: str) -> Markup:
    return Markup('<svg class="et-icon" aria-hidden="true"><use href="#et-{}"/></svg>').format(name)


def card(title: object, body: object = "", *, meta: object = "", buttons: Iterable = ()) -> Markup:
    return render("card", title=title, body=body, meta=meta, buttons=join(buttons))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    return render("table", header=header, rows=list(rows))


def _arguments_line(arguments: str) -> str:
    """A tool call's arguments in one line."""
    return " · ".join(_argument_texts(arguments).values())[:_GIST_CHARS]


def arguments_html(arguments: str) -> Markup:
    """A tool call's arguments, laid out so that the owner can judge them."""
    return Markup().join(
        code(text, _LANGUAGES.get(name, ""), title=name)
        for name, text in _argument_texts(arguments).items()
    )


def _argument_texts(arguments: str) -> dict[str, str]:
    try:
        values: dict[str, Any] = {**json.loads(arguments)}
    except (ValueError, TypeError, RecursionError):
        values = {"arguments": arguments}
    return {
        visible(name): visible(
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        )
        for name, value in values.items()
    }


def _display_value(value: object) -> object:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    return "" if value is None else value


_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_display_value,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {"markdown": markdown, "plain": plain, "code": code}
_TEMPLATES.filters |= {
    "arguments": arguments_html,
    "gist": _arguments_line,
    "advice": in_page_words,
}
_TEMPLATES.globals.update(action=action, address=address, link=link, presenters=presenters)
_TEMPLATES.globals.update(
    dollars=dollars, empty=empty, icon=icon, sheet_button=sheet_button, table=table
)
