"""Periodic work goes on whatever its tasks or the clock do."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from everthread.agent.periodic import run_periodically
from everthread.config.errors import StorageError
from everthread.features.feature import Periodic


@asynccontextmanager
async def running(*tasks):
    scheduler = asyncio.create_task(run_periodically(tasks))
    try:
        yield
    finally:
        scheduler.cancel()
        await asyncio.wait([scheduler])


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("days", [-365, 365])
def test_work_goes_on_after_the_clock_jumps(days):
    runs = []

    async def main():
        async with running(Periodic(lambda: runs.append(datetime.now(UTC)), 0.02)):
            await until(lambda: runs)
            with time_machine.travel(datetime.now(UTC) + timedelta(days=days)):
                await until(lambda: sum(abs(each - runs[0]).days > 300 for each in runs) > 2)

    asyncio.run(main())


@pytest.mark.parametrize("error", [StorageError("The disk is full."), ZeroDivisionError("a fault")])
def test_a_task_that_fails_is_logged_and_run_again(error, caplog):
    runs = []

    def fail():
        runs.append(1)
        raise error

    async def main():
        async with running(Periodic(fail, 0.02)):
            await until(lambda: len(runs) > 2)

    asyncio.run(main())
    assert str(error) in caplog.text


def test_a_slow_task_neither_overlaps_itself_nor_holds_up_others_nor_outlives_the_end(caplog):
    slow, quick = [], []

    async def hang():
        slow.append("began")
        try:
            await asyncio.Future()
        finally:
            slow.append("ended")

    async def main():
        async with running(Periodic(hang, 0.01), Periodic(lambda: quick.append(1), 0.02)):
            await until(lambda: len(quick) > 5)
        await until(lambda: len(slow) > 1)

    asyncio.run(main())
    assert slow == ["began", "ended"]
    assert not caplog.text
