import re

import pytest
from bot_api import bad, units
from hypothesis import given
from hypothesis import strategies as st

from everthread.telegram_bot.formatting import formatted, plain

MARKS = ["**", "_", "`", "```\n", "\n", "\n> ", "\n- ", "\n# ", "~~", "\\", "[", "](", ")", " "]
MARKS += ["[a](http://b.cd)", "😀", "||", "<i>", "$", "\n|--|\n", "|", "\n1. ", "&lt;", "й"]
NOT_MARKUP = [
    "2*3*4",
    "2**10 and 3**4",
    "(a+b)*(c+d)*(e)",
    "__init__.py",
    "if __name__ == '__main__':",
    "snake_case_name",
    "f(*args, **kwargs)",
    "src/**/*.py and **/*.js",
    "*.py, *.js",
    "**/a/** or a/**/b/**/c",
    "*/5 * * * *",
    "SELECT count(*), max(*)",
    r"C:\Users\_me\*.txt",
    r"\\server\share \(x\) \[y\]",
    "rows[i](x)",
    "List<String> or <div>a</div> &amp;",
    "5$-10$ or $5 to $10 or $$x$$",
    "if a || b || c",
    "~5 to ~10",
    "https://a.example/_x_/y*z*",
]
LINES = [">>> x = 1", ">= 5", "#1 fan", "[1]: https://a.example", "7. a\n7. b", "a\n===", "+ 3"]


def styled(markdown):
    (piece,) = formatted(markdown)
    return piece.text, [(each.type, each.extract_from(piece.text)) for each in piece.entities]


@pytest.mark.parametrize("text", [*NOT_MARKUP, *LINES, "**a _b [c](d", "* * *", "```"])
def test_what_only_looks_like_markup_is_kept(text):
    assert styled(text) == (text, [])


@pytest.mark.parametrize(
    ("markdown", "text", "entities"),
    [
        ("**a**, *b* (_c_) ~~d~~.", "a, b (c) d.", "bold a,italic b,italic c,strikethrough d"),
        ("**a**/**b** **/help** **.env**", "a/b /help .env", "bold a,bold b,bold /help,bold .env"),
        ("***a***", "a", "italic a,bold a"),
        ("**2*3*4**", "2*3*4", "bold 2*3*4"),
        ("**注意：**请看", "注意：请看", "bold 注意："),
        ("## Plan\n- a\n  * **b**", "Plan\n• a\n  • b", "bold Plan,bold b"),
        ("> a\n> b\nc", "a\nb\nc", "blockquote a\nb"),
        ("**a `b` c**", "a b c", "bold a ,code b,bold  c"),
        ("[`a`](https://b.example)", "a", "text_link a"),
        ("1. a\n   ```py\n   if b:\n     *c*\n   ```", "1. a\nif b:\n  *c*", "pre if b:\n  *c*"),
        ("|a|b|\n|--|--|\n|**cc**|d|e|", "a  | b\n---+---+--\ncc | d | e", None),
        (r"\*a\*", "*a*", ""),
        ("[Ann](mailto:a@b.c) [call](tel:+372555)", "Ann (mailto:a@b.c) call (tel:+372555)", ""),
        ("[a@b.c](mailto:a@b.c)", "a@b.c", ""),
        ('[app](http://localhost:80 "Mine")', 'app (http://localhost:80) "Mine"', ""),
    ],
)
def test_markup_becomes_formatting(markdown, text, entities):
    shown, found = styled(markdown)
    assert shown == text
    assert ",".join(map(" ".join, found)) == (f"pre {text}" if entities is None else entities)


def test_entities_count_utf16_units_and_only_web_links_are_links():
    (piece,) = formatted("😀 **$5** `a<b` [site](https://a.example/?p=$1) [me](tg://user?id=1)")
    assert piece.text == "😀 $5 a<b site me (tg://user?id=1)"
    assert [(e.type, e.extract_from(piece.text), e.url) for e in piece.entities] == [
        ("bold", "$5", None),
        ("code", "a<b", None),
        ("text_link", "site", "https://a.example/?p=$1"),
    ]


@given(st.lists(st.sampled_from([*MARKS, "ж" * 1500, "😀" * 1100]), max_size=25))
def test_any_text_comes_in_parts_that_fit_and_loses_no_letter(pieces):
    parts = formatted(text := "".join(pieces))
    for part in parts:
        assert part.text.strip() and units(part.unformatted().text) <= 4096
        assert all(0 <= e.offset < e.offset + e.length <= units(part.text) for e in part.entities)
    shown = "".join(part.unformatted().text for part in parts)
    assert all(shown.count(each) == text.count(each) for each in "ж😀й1<$&")
    assert shown.count("b.cd") >= text.count("b.cd")


WORDS = st.sampled_from(["2*3*4", "__init__.py", "a_b_c", "x<y", "слово", "👩‍👩‍👧", "e\u0301" * 40])
WRAPPED = st.tuples(WORDS, st.sampled_from(["{}", "**a{}a**", "`{}`", "[{}](https://a.example/)"]))


@given(st.lists(WRAPPED, min_size=1, max_size=6), st.integers(1, 200), st.sampled_from(" \n"))
def test_every_word_arrives_whole_in_order_and_with_its_formatting(words, times, space):
    words = words * times
    parts = formatted(space.join(wrapper.format(word) for word, wrapper in words))
    expected = [f"a{word}a" if "**" in wrapper else word for word, wrapper in words]
    assert [word for part in parts for word in part.text.split()] == expected
    assert all(units(part.text) <= 4096 and len(part.entities) <= 100 for part in parts)
    assert sum(len(part.entities) for part in parts) == sum(w != "{}" for _, w in words)


def test_a_word_longer_than_a_message_is_cut_between_whole_characters():
    parts = plain("👩‍👩‍👧" * 700)
    assert len(parts) == 2 and all(re.fullmatch("(👩‍👩‍👧)+", part.text) for part in parts)


def test_code_that_goes_on_in_the_next_message_keeps_its_indentation(bot, telegram, model):
    code = "\n".join(f"    line_{number} = {number}" for number in range(300))
    model.will(f"```python\n{code}\n```")
    telegram.write("Show me")
    telegram.shown("line_299")
    assert "\n".join(telegram.texts()) == code


def test_no_link_is_lost_to_the_limit_of_entities_or_to_a_refusal(
    bot, telegram, model, monkeypatch
):
    # Or on a busy machine a draft would meet the refusal.
    monkeypatch.setattr("everthread.agent.messaging.delivery.DRAFT_SECONDS", 600)
    links = [f"https://a.example/{number}" for number in range(150)]
    model.will(" ".join(f"[{url.rpartition('/')[2]}]({url})" for url in links))
    telegram.faults["sendMessage"].append(bad("can't parse entities"))
    telegram.write("Sources?")
    last = telegram.shown("149")
    spelled_out = re.findall(r"https\S+", telegram.sent[0].text)
    assert spelled_out + [entity["url"] for entity in last.entities] == links
