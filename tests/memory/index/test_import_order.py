from helpers import write_history

from everthread.memory.index import indexer
from everthread.memory.index.indexer import OTHERS_STAGE, OWNERS_STAGE


def test_an_import_is_found_by_meaning_from_the_owners_newest_message_on(
    open_agent, tmp_path, monkeypatch
):
    monkeypatch.setattr(indexer, "_EMBED_BATCH", 1)
    memory = open_agent(recall__effort="fast", recall__arms=["semantic"]).memory
    history = write_history(
        tmp_path / "chat.jsonl",
        {"text": "My puppy barks.", "time": "2024-01-01T10:00Z"},
        {"text": "My spaniel is ill.", "time": "2024-06-01T10:00Z"},
        {"text": "Take the hound to a vet.", "time": "2024-06-01T10:01Z", "speaker": "assistant"},
    )
    found = {}

    def search_meanwhile(stage, done, total):
        if stage in (OWNERS_STAGE, OTHERS_STAGE):
            hits = memory.recall("dog", limit=5)
            found[stage, done] = sorted(hit.external_id for hit in hits if "semantic" in hit.arms)

    memory.import_file(history, progress=search_meanwhile)
    assert list(found.items()) == [
        ((OWNERS_STAGE, 0), []),
        ((OWNERS_STAGE, 1), ["m2"]),
        ((OWNERS_STAGE, 2), ["m1", "m2"]),
        ((OTHERS_STAGE, 0), ["m1", "m2"]),
        ((OTHERS_STAGE, 1), ["m1", "m2", "m3"]),
    ]
