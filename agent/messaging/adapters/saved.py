"""What an adapter must know after a restart, as a file in its channel's folder."""

import asyncio
from pathlib import Path
from typing import Self

from pydantic import BaseModel, PrivateAttr

from ....config.paths import write_private


class SavedState(BaseModel):
    """A subclass declares the fields, each with a default. They hold nobody's words."""

    _path: Path = PrivateAttr()
    _written: str = PrivateAttr("")
    _writing: asyncio.Lock = PrivateAttr(default_factory=asyncio.Lock)

    @classmethod
    def load(cls, path: Path) -> Self:
        state = cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        state._path = path
        return state

    async def save(self) -> None:
        async with self._writing:
            if (text := self.model_dump_json()) != self._written:
                await asyncio.to_thread(write_private, self._path, text)
                self._written = text
