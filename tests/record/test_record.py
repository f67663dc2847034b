import asyncio
import sqlite3
import time
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from everthread.agent import Agent
from everthread.config.errors import StorageError
from everthread.record import jobs, leases, withdrawal
from everthread.record.database import open_record
from everthread.record.leases import Lease
from everthread.record.schema import REVISION, metadata
from everthread.record.storing import Draft, store


def test_the_migrations_build_exactly_the_schema(memory):
    def is_ours(name, kind, _):
        return kind != "table" or name in metadata.tables

    with memory.record.read() as db:
        context = MigrationContext.configure(db, opts={"include_name": is_ours})
        assert context.get_current_revision() == REVISION
        assert compare_metadata(context, metadata) == []


def test_a_home_from_a_newer_version_is_refused_untouched(home):
    Agent.open().close()
    with closing(sqlite3.connect(home / "record.db")) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")
    before = (home / "record.db").read_bytes()
    with pytest.raises(StorageError, match="newer"):
        Agent.open()
    assert (home / "record.db").read_bytes() == before


def test_a_lease_has_one_holder_until_it_lapses(memory, monkeypatch):
    first, second = Lease(memory.record, "x"), Lease(memory.record, "x")
    assert (first.take(), second.take(), first.take()) == (True, False, True)
    monkeypatch.setattr(leases, "LEASE_SECONDS", -1)
    first.take()
    monkeypatch.undo()
    assert (second.take(), first.take()) == (True, False)


def test_a_held_lease_is_renewed_and_then_released(memory, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1.5)

    async def hold():
        async with Lease(memory.record, "x").held():
            await asyncio.sleep(2)
            return Lease(memory.record, "x").take()

    assert asyncio.run(hold()) is False
    assert Lease(memory.record, "x").take()


def test_equal_requests_are_one_job_and_one_made_meanwhile_runs_again(memory):
    memory.jobs.enqueue("kind", thread=1)
    memory.jobs.enqueue("kind", thread=1)
    (running,) = memory.jobs.due()
    memory.jobs.enqueue("kind", thread=1)
    memory.jobs.finish(running)
    (again,) = memory.jobs.due()
    memory.jobs.finish(again)
    assert memory.jobs.all() == []


def test_a_failing_job_backs_off_and_then_rests_until_it_is_requested(memory):
    memory.jobs.enqueue("kind")
    waits = []
    for _ in range(jobs.MAX_ATTEMPTS):
        memory.jobs.fail(memory.jobs.all()[0], "down")
        waits.append(memory.jobs.all()[0].due - time.time())
    assert waits == sorted(waits)
    assert memory.jobs.all()[0].parked
    memory.jobs.enqueue("kind")
    assert not memory.jobs.all()[0].parked
    assert memory.jobs.due() == []


def test_a_record_without_projections_stores_retires_and_erases_nothing(agent):
    fact_id = int(agent.memory.remember("I keep bees").id)
    changes = (
        lambda db: store(db, [Draft("fact", "I keep goats", "owner")]),
        lambda db: withdrawal.retire(db, [fact_id]),
        lambda db: withdrawal.erase(db, [fact_id]),
    )
    with closing(open_record(agent.home)) as bare:
        for change in changes:
            with pytest.raises(RuntimeError, match="without projections"), bare.write() as db:
                change(db)
    assert [hit.text for hit in agent.memory.recall("keep", limit=5)] == ["I keep bees"]
