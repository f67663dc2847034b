from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
from helpers import EXAMPLE, write_history
from sqlalchemy import event, select

from everthread.config.paths import Home
from everthread.memory.index import chroma, vectors
from everthread.memory.index.exact import ExactIndex
from everthread.memory.index.vectors import vectors as vectors_table
from everthread.models.subprocess_worker import SubprocessWorker

OTHER_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
QUESTION, ANSWER = "What am I allergic to?", "hazelnuts"
PEOPLE = ["My sister", "The landlord", "Our coach", "A neighbour", "The vet", "My boss"]
DEEDS = ["sold", "painted", "lost", "repaired", "borrowed", "photographed"]
THINGS = ["a bicycle", "the piano", "two kayaks", "the roof", "a telescope", "the oven", "a tent"]


@pytest.fixture
def many(tmp_path):
    return write_history(tmp_path / "many.jsonl", *map(" ".join, product(PEOPLE, DEEDS, THINGS)))


def test_chroma_finds_what_exact_search_finds_and_a_second_opener_recalls_the_same(
    open_agent, many
):
    owner = open_agent().memory
    owner.import_file(many)
    embedder, second = owner.search.embedder, open_agent().memory
    exact = ExactIndex(owner.record, embedder.space)
    for question in ["Who fixed something?", "musical instrument", "Что потерял начальник?"]:
        vector = embedder.embed_query(question)
        nearest = {each >> vectors.PIECE_BITS for each in exact.nearest(vector, 20)}
        assert nearest <= owner.indexer.semantic.nearest(vector, 30)
        assert owner.recall(question, limit=10) == second.recall(question, limit=10)


@pytest.mark.parametrize("pattern", ["chroma.sqlite3", "*/*.bin", "seal.json"])
def test_an_index_file_cut_short_is_rebuilt(open_agent, home, pattern):
    with open_agent() as agent:
        agent.memory.import_file(EXAMPLE)
    damaged = list(Home(home).chroma.glob(pattern))
    assert damaged
    for path in damaged:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    memory = open_agent().memory
    best = memory.recall(QUESTION)[0]
    assert ANSWER in best.text and "semantic" in best.arms
    memory.indexer.catch_up()
    assert memory.indexer.semantic.backlog() == 0


def test_a_damaged_keyword_index_is_rebuilt(memory):
    memory.import_file(EXAMPLE)
    with memory.record.write() as db:
        db.exec_driver_sql("UPDATE keywords_data SET block = substr(block, 1, 5) WHERE id > 1")
    memory.record.close()  # Open connections remember the index's structure.
    assert memory.recall(ANSWER)[0].arms["keyword"] == 1


def test_a_new_embedder_rebuilds_the_vectors_and_never_meets_the_old_ones(open_agent):
    with open_agent() as agent:
        agent.memory.import_file(EXAMPLE)
    memory = open_agent(recall__embedder=OTHER_EMBEDDER).memory
    assert memory.indexer.is_behind()
    meanwhile = memory.recall(ANSWER, limit=5)
    assert ANSWER in meanwhile[0].text
    assert not any("semantic" in hit.arms or "meaning" in hit.signals for hit in meanwhile)
    memory.indexer.catch_up()
    assert ANSWER in memory.recall(QUESTION)[0].text
    with memory.record.read() as db:
        spaces = set(db.scalars(select(vectors_table.c.space)))
    assert spaces == {memory.search.embedder.space}


def test_chroma_keeps_no_stray_bytes_of_the_process(memory, home):
    memory.import_file(EXAMPLE)
    (segment,) = {path.parent for path in Home(home).chroma.glob("*/header.bin")}
    # So few vectors are still in Chroma's log, so these files are nothing but spare room.
    assert not any((segment / "length.bin").read_bytes())
    assert not any((segment / "data_level0.bin").read_bytes())


@pytest.mark.slow
def test_a_large_index_is_built_again_in_a_child_and_no_search_waits(memory, many, monkeypatch):
    memory.import_file(many)
    semantic, query = memory.indexer.semantic, memory.search.embedder.embed_query("instrument")
    before, meanwhile, call = semantic.nearest(query, 5), [], SubprocessWorker.call_blocking

    def call_while_searched(*arguments, **options):
        meanwhile.append(pool.submit(semantic.nearest, query, 5).result(timeout=10))
        call(*arguments, **options)

    monkeypatch.setattr(chroma, "_LEAST_BATCH", 124)
    monkeypatch.setattr(SubprocessWorker, "call_blocking", call_while_searched)
    with ThreadPoolExecutor(1) as pool:
        memory.indexer.rebuild()
    assert meanwhile == [before] * 2 and semantic.backlog() == 0
    monkeypatch.setattr(vectors, "everything", None)  # Chroma answers again.
    assert semantic.nearest(query, 5) == before


def test_the_vectors_of_thousands_of_items_are_each_found_by_their_id(memory):
    asked = []
    with memory.record.read() as db:
        if db.dialect.name != "sqlite":
            pytest.skip("it reads SQLite's plan")
        event.listen(db, "before_cursor_execute", lambda *call: asked.append(call[2:4]))
        vectors.pieces_of_items(db, "a space", range(10_000))
        plan = db.exec_driver_sql(f"EXPLAIN QUERY PLAN {asked[0][0]}", asked[0][1]).all()
    assert ["PRIMARY KEY" in step.detail for step in plan] == [True, True]
