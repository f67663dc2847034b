"""The agent's private event loop. Callers reach it from plain code or from a loop of their own."""

import asyncio
import contextvars
import queue
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from .errors import EverthreadError, Stopped

T = TypeVar("T")
Producer = Callable[[Callable[[T], None]], Coroutine[Any, Any, None]]
"""Given a function to call with each value, does the work that yields them."""

_END: Any = object()


async def cancel_all(tasks: Iterable[asyncio.Task[Any] | None]) -> None:
    """Cancel the tasks, and wait until they have ended."""
    running = [task for task in tasks if task]
    for task in running:
        task.cancel()
    await asyncio.gather(*running, return_exceptions=True)


class EventLoopThread:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        # Recall occupies a thread for a while, and lease renewals must never queue behind it.
        self._loop.set_default_executor(ThreadPoolExecutor(256, "everthread"))
        self._tasks: set[asyncio.Task[Any]] = set()
        self._thread = threading.Thread(
            target=self._loop.run_forever, name="everthread", daemon=True
        )
        self._thread.start()

    @property
    def is_closed(self) -> bool:
        return self._loop.is_closed()

    def start(self, work: Coroutine[Any, Any, T]) -> tuple[Future[T], Callable[[], None]]:
        """The work's result, and a way to cancel it. Cancelled, it ends once it has tidied up."""
        if self.is_closed:
            work.close()
            raise EverthreadError("The agent is closed.")
        result: Future[T] = Future()
        result.set_running_or_notify_cancel()
        task: asyncio.Task[T]

        def begin() -> None:
            nonlocal task
            # A blank context, or a turn asked from inside another graph would join that graph.
            task = self._loop.create_task(work, context=contextvars.Context())
            self._tasks.add(task)
            task.add_done_callback(end)

        def end(done: asyncio.Task[T]) -> None:
            self._tasks.discard(done)
            if error := Stopped() if done.cancelled() else done.exception():
                result.set_exception(error)
            else:
                result.set_result(done.result())

        def cancel() -> None:
            if not result.done():
                self._loop.call_soon_threadsafe(lambda: task.cancel())

        self._loop.call_soon_threadsafe(begin)
        return result, cancel

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        result, cancel = self.start(work)
        try:
            return result.result()
        finally:
            cancel()

    def launch(self, produce: Callable[[Callable[[T], None]], Coroutine[Any, Any, Any]]) -> T:
        """Wait for the work's first value, and leave the work running."""
        values: queue.Queue[T] = queue.Queue()
        result, _ = self.start(produce(values.put))
        result.add_done_callback(lambda _: values.put(_END))
        return result.result() if (first := values.get()) is _END else first

    def iterate(self, produce: Producer[T]) -> Iterator[T]:
        """Leaving the iterator early cancels the work."""
        values: queue.Queue[T] = queue.Queue()
        result, cancel = self.start(produce(values.put))
        result.add_done_callback(lambda _: values.put(_END))
        try:
            yield from iter(values.get, _END)
            result.result()
        finally:
            cancel()
            result.exception()

    async def aiterate(self, produce: Producer[T]) -> AsyncIterator[T]:
        values: asyncio.Queue[T] = asyncio.Queue()
        caller = asyncio.get_running_loop()

        def put(value: T) -> None:
            if not caller.is_closed():
                caller.call_soon_threadsafe(values.put_nowait, value)

        result, cancel = self.start(produce(put))
        result.add_done_callback(lambda _: put(_END))
        try:
            while (value := await values.get()) is not _END:
                yield value
            result.result()
        finally:
            cancel()
            await asyncio.gather(asyncio.wrap_future(result), return_exceptions=True)

    def close(self, clean_up: Callable[[], Coroutine[Any, Any, None]] | None = None) -> None:
        """Cancel what was started, await `clean_up`, and end the loop, unless it has ended."""
        if self.is_closed:
            return

        async def shut_down() -> None:
            await cancel_all(self._tasks - {asyncio.current_task()})
            if clean_up:
                await clean_up()
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            await self._loop.shutdown_asyncgens()
            await self._loop.shutdown_default_executor()

        try:
            self.run(shut_down())
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
