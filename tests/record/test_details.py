"""What an item holds beside its text survives being read and written by any version."""

import json
from dataclasses import dataclass, fields, replace

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from everthread.agent.store import ValueDetail
from everthread.features.consolidation.notes import NoteDetail
from everthread.features.shelf.entries import EpisodeDetail
from everthread.features.shelf.tables import SliceDetail
from everthread.record.details import (
    Citation,
    Detail,
    DocumentDetail,
    MessageDetail,
    PortraitDetail,
    ToolCallDetail,
    ToolResultDetail,
)
from everthread.record.items import FeatureKind, load_item
from everthread.record.storing import Draft, revise, store

STORED_KEYS = {
    MessageDetail: "run channel files quiet rounds tool_tokens results enclosed task forwarded_by"
    " reruns",
    Citation: "file page link",
    DocumentDetail: "file page link kept image value",
    ValueDetail: "file page link kept image value namespace key",
    PortraitDetail: "entity",
    ToolCallDetail: "rounds",
    ToolResultDetail: "raw addresses shares_request chars files personalities",
    NoteDetail: "certainty rests_on",
    SliceDetail: "title summary keywords worth_keeping",
    EpisodeDetail: "shelf path title digest folds front blob former_paths date expires",
}
KEYS = sorted({"past", "until", "unknown", "gone", *" ".join(STORED_KEYS.values()).split()})
VALUES = st.sampled_from([None, True, False, 0, 7, "", "Ёж", [], [3], {}, {"a": [None]}])


@pytest.mark.parametrize("kind", STORED_KEYS)
def test_the_stored_keys_stay_as_homes_have_them(kind):
    names = {each.name for each in fields(kind)}
    assert names == {"past", "until", "known_as", "unknown", *STORED_KEYS[kind].split()}


@seed(18)
@settings(max_examples=200, deadline=None, database=None)
@given(st.sampled_from(list(STORED_KEYS)), st.dictionaries(st.sampled_from(KEYS), VALUES))
def test_a_row_with_keys_missing_or_unknown_loses_nothing_when_rewritten(kind, row):
    written = json.loads(json.dumps(kind.of(row).stored()))
    known = {"past", "until", *STORED_KEYS[kind].split()}
    for key, value in row.items():
        if value or key not in known:
            assert written[key] == value
    assert json.loads(json.dumps(kind.of(written).stored())) == written


@pytest.mark.parametrize("row", [None, {}, [], "text", {"Task": True, "address": ["a.example"]}])
def test_a_missing_mark_grants_nothing(row):
    result = ToolResultDetail.of(row)
    assert not (MessageDetail.of(row).task or result.addresses or result.shares_request)


def test_an_empty_value_is_told_from_none():
    assert ToolResultDetail().stored() is None
    assert ToolResultDetail(personalities=[]).stored() == {"personalities": []}
    assert NoteDetail().stored() == {"certainty": "guess", "rests_on": None}


RECIPE = FeatureKind("recipe")


@dataclass(frozen=True, kw_only=True)
class RecipeDetail(Detail):
    cook: str = ""


def test_a_revision_keeps_unknown_keys(memory):
    draft = Draft(RECIPE, "Soup", "owner", detail=RecipeDetail(cook="Ana", unknown={"salt": 1}))
    with memory.record.write() as db:
        (item_id,) = store(db, [draft])
        revise(db, item_id, replace(draft, detail=RecipeDetail(cook="Ilse")))
        assert load_item(db, item_id).detail == {"cook": "Ilse", "salt": 1}


def test_a_kind_from_outside_is_recalled_and_erased_but_not_trusted(open_agent):
    agent = open_agent()
    draft = Draft(RECIPE, "Sorrel soup", "owner", detail=RecipeDetail(cook="Ilse Quokkaberg"))
    with agent.memory.record.write() as db:
        (item_id,) = store(db, [draft])
        assert not load_item(db, item_id).is_trusted
    assert [(hit.kind, hit.text) for hit in agent.memory.recall("sorrel")] == [(RECIPE, draft.text)]
    agent.forget(agent.preview_forgetting(matching="Quokkaberg"))
    assert agent.memory.recall("sorrel") == []
