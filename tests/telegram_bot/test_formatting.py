import pytest
from bot_api import units
from hypothesis import given
from hypothesis import strategies as st

from everthread.telegram_bot.formatting import formatted

MARKS = [
    "**",
    "_",
    "`",
    "```\n",
    "\n",
    "\n> ",
    "\n- ",
    "[a](http://b.c)",
    "😀",
    "||",
    "<i>",
    "$",
    " ",
]


@pytest.mark.parametrize(
    "text",
    ["List<String> or <div>a</div>", "5$-10$ or $5 to $10", "if a || b || c", "**a _b [c](d"],
)
def test_what_only_looks_like_markup_is_kept(text):
    assert [(piece.text, piece.entities) for piece in formatted(text)] == [(text, [])]


def test_entities_count_utf16_units_and_only_web_links_are_links():
    (piece,) = formatted("😀 **$5** `a<b` [site](https://a.example/?p=$1) [me](tg://user?id=1)")
    assert piece.text == "😀 $5 a<b site me"
    assert [(e.type, e.extract_from(piece.text), e.url) for e in piece.entities] == [
        ("bold", "$5", None),
        ("code", "a<b", None),
        ("text_link", "site", "https://a.example/?p=$1"),
    ]


@given(st.lists(st.sampled_from([*MARKS, "ж" * 1500, "😀" * 1100]), max_size=25))
def test_any_text_comes_in_parts_that_fit_and_loses_no_letter(pieces):
    parts = formatted(text := "".join(pieces))
    for part in parts:
        assert part.text.strip() and units(part.text) <= 4096
        assert all(0 <= e.offset < e.offset + e.length <= units(part.text) for e in part.entities)
    assert sum(part.text.count("ж") for part in parts) == text.count("ж")
