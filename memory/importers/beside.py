"""The other files of an export, in which a history may find its people's and chats' names."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from ...config.errors import InputError
from .input_files import InputFile
from .json_stream import JsonStream


class Beside:
    """The files that are imported together. A list that is missing or broken counts as empty."""

    def __init__(self, files: Iterable[InputFile] = ()) -> None:
        self._files = {each.path: each for each in files}
        self.records = lru_cache(maxsize=16)(self._records)
        self.fields = lru_cache(maxsize=16)(self._fields)

    def __contains__(self, path: Path) -> bool:
        return path in self._files

    def get(self, path: Path) -> InputFile | None:
        return self._files.get(path)

    def _records(self, path: Path, key: str) -> Mapping[str, Any]:
        """A JSON array's objects, by one of their fields."""
        return {each[key]: each for each in self._objects(path) if key in each}

    def _fields(self, path: Path) -> Mapping[str, Any]:
        return next(iter(self._objects(path)), {})

    def _objects(self, path: Path) -> list[dict[str, Any]]:
        if not (file := self.get(path)):
            return []
        try:
            with file.open_text() as text:
                return [x for x in JsonStream(text, path).records() if isinstance(x, dict)]
        except InputError:
            return []
