import json

from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from everthread.agent.topology import END, START, Drawing, Edge
from everthread.ui.dashboard import markup
from everthread.ui.dashboard.graph_layout import lay_out

PIECES = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "![a](https://evil.example/a.png)",
    '![" onload="x](x\\"y)',
    "[a](javascript:alert(1))",
    "[a](JaVa&#115;cript:alert(1))",
    '<https://a.example/"onclick=x>',
    '```"><svg onload=x>\n<b>\n```',
    "```html\n<iframe>\n```",
    r"$\text{<img src=x onerror=y>}$",
    r"$$\href{javascript:x}{y}\style{background:url(x)}{z}$$",
    "| a |\n|---|\n| <u> |",
    "- [x] <br onload=x><br>",
    *"\n `*[]()<>\"'&",
]
HOSTILE = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=8).map("".join)
TAGS = "div p a span pre code button em strong s br hr ul ol li blockquote h1 h2 h3 h4 h5 h6"
TAGS += " table thead tbody tr th td article form input"
ATTRIBUTES = "class dir href title target rel type data-copy tabindex start data-post data-ask"
ATTRIBUTES += " name value role aria-label"


@given(HOSTILE)
def test_no_text_becomes_html_that_runs_or_fetches(text):
    shown = [
        markup.markdown(text),
        markup.code(text, text),
        markup.table([text], [[text]]),
        markup.card(
            text, markup.plain(text), meta=text, buttons=[markup.action(text, text, id=text)]
        ),
        markup.link(text, text, id=text),
        markup.arguments_html(json.dumps({text: text})),
    ]
    for tag in BeautifulSoup(markup.join(shown), "html.parser").find_all():
        if tag.name == "math" or tag.find_parent("math"):
            assert tag.name.startswith("m") and not {"href", "style", "src"} & set(tag.attrs)
        else:
            assert tag.name in TAGS.split() and set(tag.attrs) <= set(ATTRIBUTES.split())
        assert not tag.get("href", "").lower().startswith("javascript")


def test_a_diff_is_highlighted_and_an_image_is_only_a_link():
    page = BeautifulSoup(
        markup.markdown("```diff\n-a\n+b\n```\n![cat](http://x.y/z)"), "html.parser"
    )
    assert [page.select_one(name).text for name in (".gd", ".gi", "a")] == ["-a", "+b", "cat"]


def test_formulas_and_addresses_are_told_from_prices_and_file_names():
    text = r"$5 or $10, $HOME/$USER, main.py; $x^2$, \(a_b\), $$\frac{1}{2}$$ $\frac$ https://a.b/c"
    page = BeautifulSoup(markup.markdown(text), "html.parser")
    assert [each.text for each in page.select("msup, msub, mfrac:has(mn)")] == ["x2", "ab", "12"]
    assert [each["href"] for each in page.select("a")] == ["https://a.b/c"]
    assert "$5 or $10, $HOME/$USER, main.py" in page.text


def test_an_approval_spells_out_invisible_characters():
    shown = markup.arguments_html(json.dumps({"command": "ls \u202efr- mr"}))
    assert r"ls \u202efr- mr" in shown.striptags()
    assert "{broken" in markup.arguments_html("{broken")


NODES = [START, "a", "b", "a long name", "d", END]


@given(st.sets(st.tuples(st.sampled_from(NODES[:-1]), st.sampled_from(NODES[1:]))))
def test_any_graph_is_drawn_whole_with_no_node_over_another(pairs):
    picture = lay_out(Drawing(dict.fromkeys(NODES), [Edge(*pair, False) for pair in pairs]))
    assert len(picture.arrows) == len(pairs)
    for number, one in enumerate(picture.boxes):
        assert 0 <= one.x <= picture.width - one.width + 1e-6
        for other in picture.boxes[:number]:
            apart = abs(one.middle - other.middle) >= (one.width + other.width) / 2
            assert apart or one.y >= other.y + other.height or other.y >= one.y + one.height
