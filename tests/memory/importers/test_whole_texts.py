from contextlib import ExitStack
from datetime import UTC

import chat_exports
import pytest
from exports import MARCH, zipped
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from everthread.memory.importers.base import ImportOptions
from everthread.memory.importers.formats import IMPORTERS
from everthread.memory.importers.source import Source

# What means something to one format or another, and is only text inside a message.
TRICKY = [
    *("\n", "\n\n", "  ", "\t", ": ", " - ", '"', "\\", "\\x41", "&amp;", "<b>", "</div>", "<@U1>"),
    *("Ã©", "é", "👩‍👩‍👧", "\u2028", "\xa0", "3‑5", "[1]", '{"a": 1}', "Prompted ", ",", "§", "†"),
    *("\n20/04/2024 10:30 - Oslo", "\n01/01/2020, 10:00 - We met", "\n[01.01.20, 10:00:00] Oslo"),
    "\nMar 1, 2020, 1:00:00 PM UTC\n",
]
# Control characters are not stored, direction marks are WhatsApp's, and private ones ChatGPT's.
LETTERS = st.characters(exclude_categories=["Cs", "Cc", "Cf", "Co", "Cn"])
PIECES = st.lists(st.sampled_from(TRICKY) | st.text(LETTERS, max_size=6), min_size=1, max_size=8)
TEXTS = st.lists(PIECES.map("".join).map(str.strip).filter(bool), min_size=1, max_size=4)

each_source = pytest.mark.parametrize("make", chat_exports.ALL, ids=lambda make: make.__name__)


def messages_in(path):
    with ExitStack() as stack:
        source = Source(path, ImportOptions(UTC, me="Max"), IMPORTERS, stack)
        source.sort()
        assert not source.documents
        return [line for each in source.importers for line in each]


@each_source
@seed(21)
@settings(max_examples=15)
@given(TEXTS)
def test_any_text_that_goes_into_a_message_comes_out_whole(tmp_path, make, texts):
    found = messages_in(zipped(tmp_path / "export.zip", make(texts)))
    assert [line.text for line in found] == texts
    assert {(x.role, x.time.replace(microsecond=0)) for x in found} == {("user", MARCH)}
    assert len({line.id for line in found}) == len(texts)
