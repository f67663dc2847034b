import asyncio
from types import SimpleNamespace

from everthread.ui.dashboard import app as pace


def test_the_queue_is_looked_at_often_only_after_a_request(monkeypatch):
    monkeypatch.setattr(pace, "LULL_SECONDS", 0.01)
    queue, seen = SimpleNamespace(), []

    async def app(*_):
        seen.append(queue.sleep_when_free)

    async def visit():
        paced = pace.QueuePacer(app, queue)
        await paced({"type": "lifespan"}, None, None)
        await paced({"type": "http"}, None, None)
        await asyncio.sleep(0.02)
        await app()

    asyncio.run(visit())
    assert seen == [pace.SLOW_SECONDS, pace.FAST_SECONDS, pace.SLOW_SECONDS]
