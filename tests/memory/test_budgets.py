import pytest
from hypothesis import given
from hypothesis import strategies as st

from everthread.config.settings import Settings
from everthread.memory.budgets import Budgets


@pytest.mark.parametrize(
    ("preset", "sizes"),
    [("standard", (3_000, 9_000, 3_000, 8_000)), ("large", (6_000, 30_000, 8_000, 40_000))],
)
def test_the_usual_context_gets_the_presets_sizes_as_they_are(preset, sizes, open_agent):
    budgets = Budgets.of(open_agent(preset=preset).settings, 128_000)
    limits = (budgets.observe_every, budgets.window, budgets.recent, budgets.reflect_after)
    assert limits == sizes


@given(st.integers(1024, 2_000_000))
def test_the_parts_fit_any_context(context):
    b = Budgets.of(Settings(), context)
    assert b.window + b.log + b.recall + b.personalities + b.tool_results <= b.prompt < context
    assert 0 < b.recent + b.observe_every < b.window
