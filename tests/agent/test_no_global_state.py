"""Agents in one process share nothing of their own, and leave nothing behind."""

import gc
import weakref

from everthread.agent import Agent
from everthread.memory.entities import names
from everthread.memory.index import terms


def test_a_closed_agent_leaves_no_word_skill_or_embedder_to_another(tmp_path, open_agent):
    staying = open_agent()
    with Agent.open(tmp_path / "other", background=False) as leaving:
        leaving.memory.remember("I met Ilse Quokkaberg in Lisbon")
        leaving.work()
        assert leaving.memory.recall("Quokkaberg")
        skills = leaving.integrations.skills
        skills.save("soup", "Make soup", "Boil it")
        owned = [weakref.ref(skills.get("soup")), weakref.ref(leaving.memory.search.embedder)]
        assert b"quokkaberg" in terms._TERMS_IN
        assert names.read_name.cache_info().currsize
    assert not (terms._TERMS_IN or terms._WORDS_IN)
    for module in (terms, names):
        cached = (each for each in vars(module).values() if hasattr(each, "cache_info"))
        assert not [
            each for each in cached if each.cache_info().maxsize and each.cache_info().currsize
        ]
    del leaving, skills
    gc.collect()
    assert [each() for each in owned] == [None, None]
    assert staying.memory.recall("Quokkaberg") == []
    assert "soup" not in staying.integrations.skills.all()
