"""Many streams over one pair of pipes. The host and the supervisor both use it.

Standard input and output are all that a container engine passes through on every platform.
"""

from __future__ import annotations

import asyncio
import json
import struct
from collections.abc import AsyncIterator, Callable
from typing import Any

OPEN, DATA, ERRORS, END_OF_DATA, TAKEN, CLOSE = range(6)
CHUNK = 64 * 1024

_HEADER = struct.Struct("!IBI")
_LARGEST_FRAME = 1024 * 1024
# A sender waits once this many frames are unread, so a slow reader holds up only its own stream.
_WINDOW = 8


class Stream:
    """One request and its data in both directions, with flow control."""

    def __init__(self, wire: Multiplexer, number: int) -> None:
        self._wire, self._number = wire, number
        self._frames: asyncio.Queue[tuple[int, bytes]] = asyncio.Queue(_WINDOW + 2)
        self._room = asyncio.Semaphore(_WINDOW)
        self.closed = asyncio.Event()
        self.outcome: dict[str, Any] = {}
        """What the other side said when it closed the stream."""

    async def send(self, data: bytes, kind: int = DATA) -> None:
        for start in range(0, len(data), CHUNK):
            await self._room.acquire()
            if self.closed.is_set():
                self._room.release()
                return
            self._wire.write(self._number, kind, data[start : start + CHUNK])

    def send_end(self) -> None:
        self._wire.write(self._number, END_OF_DATA)

    async def frames(self) -> AsyncIterator[tuple[int, bytes]]:
        """What the other side sends, until it closes the stream."""
        while (frame := await self._frames.get())[0] != CLOSE:
            yield frame
            self._wire.write(self._number, TAKEN)

    def close(self, **outcome: Any) -> None:
        if not self.closed.is_set():
            self._wire.write(self._number, CLOSE, json.dumps(outcome).encode())
            self.accept(CLOSE, b"{}")

    def accept(self, kind: int, data: bytes) -> None:
        if kind == TAKEN:
            self._room.release()
        elif kind == CLOSE:
            self.outcome = dict(json.loads(data))
            del self._wire.streams[self._number]
            self.closed.set()
            self._room.release()
            self._frames.put_nowait((CLOSE, b""))
        elif self._frames.qsize() > _WINDOW:
            raise ValueError("more was sent than there is room for")
        else:
            self._frames.put_nowait((kind, data))


class Multiplexer:
    def __init__(self, reader: asyncio.StreamReader, write: Callable[[bytes], object]) -> None:
        self._reader, self._write = reader, write
        self._opened = 0
        self.streams: dict[int, Stream] = {}
        self.is_open = True

    def open(self, **request: Any) -> Stream:
        self._opened += 1
        stream = self.streams[self._opened] = Stream(self, self._opened)
        self.write(self._opened, OPEN, json.dumps(request).encode())
        if not self.is_open:
            stream.close()
        return stream

    def write(self, number: int, kind: int, data: bytes = b"") -> None:
        if self.is_open:
            self._write(_HEADER.pack(number, kind, len(data)) + data)

    async def listen(self, on_open: Callable[[Stream, Any], object] | None = None) -> None:
        """Hand out frames until the other side has gone, or has broken the protocol."""
        try:
            while True:
                number, kind, size = _HEADER.unpack(await self._reader.readexactly(_HEADER.size))
                if size > _LARGEST_FRAME:
                    return
                data = await self._reader.readexactly(size)
                if kind == OPEN and on_open:
                    self.streams[number] = Stream(self, number)
                    on_open(self.streams[number], json.loads(data))
                elif stream := self.streams.get(number):
                    stream.accept(kind, data)
        except (EOFError, OSError, ValueError, TypeError, RecursionError):
            return
        finally:
            self.is_open = False
            for stream in list(self.streams.values()):
                stream.close()


async def copy_to_stream(reader: asyncio.StreamReader, stream: Stream, kind: int = DATA) -> None:
    while not stream.closed.is_set() and (data := await reader.read(CHUNK)):
        await stream.send(data, kind)


async def copy_from_stream(stream: Stream, writer: asyncio.StreamWriter) -> None:
    try:
        async for kind, data in stream.frames():
            if kind == END_OF_DATA:
                break
            writer.write(data)
            await writer.drain()
    except OSError:
        return  # The reader has left, which is its right.
    finally:
        writer.close()


async def splice(
    stream: Stream, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Join a stream to a socket until either ends."""
    inward = asyncio.ensure_future(copy_from_stream(stream, writer))
    try:
        await copy_to_stream(reader, stream)
    except OSError:
        pass  # A reset ends the connection like a close.
    finally:
        stream.close()
        await inward
