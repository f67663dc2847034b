"""Fetches a model's files once, and tells how far it is. After that it needs no network."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..config.errors import ModelError, one_line

log = logging.getLogger(__name__)

# Repositories also hold copies of the weights for other runtimes, several times the size.
_NEEDED = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]
_UNNEEDED = ["onnx/*", "openvino/*"]


@dataclass(frozen=True)
class DownloadProgress:
    """How far this process's downloads are, all together, in bytes."""

    names: tuple[str, ...]
    done: int
    total: int

    @property
    def title(self) -> str:
        return f"Downloading {' and '.join(name.rpartition('/')[2] for name in self.names)}"

    @property
    def amount(self) -> str:
        return f"{self.done // 10**6:,} of {_megabytes(self.total)}"


@dataclass(eq=False)
class _Transfer:
    name: str
    total: int
    done: int = 0
    is_over: bool = False


class _Downloads:
    """The downloads under way. One that ends counts until all have, so the bar does not go back."""

    def __init__(self) -> None:
        self.listeners: set[Callable[[], None]] = set()
        """Called, in the downloading thread, when a download starts or ends."""
        self._transfers: list[_Transfer] = []
        self._lock = threading.Lock()

    def progress(self) -> DownloadProgress | None:
        with self._lock:
            # Two threads may ask for one model; the second then only waits.
            best = {each.name: each for each in sorted(self._transfers, key=lambda t: t.done)}
            names = tuple(sorted({each.name for each in self._transfers if not each.is_over}))
        if not names:
            return None
        done, total = sum(t.done for t in best.values()), sum(t.total for t in best.values())
        return DownloadProgress(names, done, total)

    @contextmanager
    def tracking(self, name: str, total: int) -> Iterator[_Transfer]:
        transfer = _Transfer(name, total)
        with self._lock:
            self._transfers.append(transfer)
        try:
            self._announce()
            yield transfer
        finally:
            with self._lock:
                transfer.is_over, transfer.done = True, total
                if all(each.is_over for each in self._transfers):
                    self._transfers.clear()
            self._announce()

    def _announce(self) -> None:
        for listener in list(self.listeners):
            listener()


# The model cache belongs to the machine, not to an agent.
downloads = _Downloads()


def cached_folder(name: str) -> Path | None:
    """Where the model is on this machine, if all of it is."""
    if Path(name).is_dir():
        return Path(name)
    try:
        folder = Path(_snapshot(name, _NEEDED, local_files_only=True))
    except (OSError, ValueError):
        return None
    complete = any(folder.glob("*.safetensors")) and (folder / "tokenizer_config.json").exists()
    return folder if complete else None


def model_folder(name: str) -> Path:
    return cached_folder(name) or _download(name, _NEEDED)


def model_files(name: str, paths: Sequence[str]) -> Path:
    """The folder that holds these files of a repository."""
    with suppress(OSError, ValueError):
        folder = Path(_snapshot(name, paths, local_files_only=True))
        if all((folder / path).exists() for path in paths):
            return folder
    return _download(name, paths)


def _download(name: str, patterns: Sequence[str]) -> Path:
    try:
        return _fetch(name, patterns)
    except Exception as error:
        raise ModelError(f"{name} could not be downloaded: {one_line(error, 200)}") from error


def _fetch(name: str, patterns: Sequence[str]) -> Path:
    counter = _bar_that_counts_into(_Transfer(name, 0))
    files = _snapshot(name, patterns, dry_run=True, tqdm_class=counter)
    total = sum(file.file_size for file in files if file.will_download)
    log.info("Downloading %s (%s). This happens once.", name, _megabytes(total))
    with downloads.tracking(name, total) as transfer:
        return Path(_snapshot(name, patterns, tqdm_class=_bar_that_counts_into(transfer)))


def _bar_that_counts_into(transfer: _Transfer) -> type:
    """A class for the hub's three progress bars, which draws nothing."""
    from huggingface_hub.utils.tqdm import tqdm

    lock = threading.Lock()

    class Counter(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})
            self._is_of_bytes = options.get("unit") == "B"

        def update(self, n: float | None = 1) -> None:
            # One bar counts the bytes received and one those written. Either may be ahead.
            if self._is_of_bytes:
                with lock:
                    self.n += n or 0
                    transfer.done = min(max(transfer.done, int(self.n)), transfer.total)

    return Counter


def _snapshot(name: str, patterns: Sequence[str], **options: Any) -> Any:
    from huggingface_hub import snapshot_download

    return snapshot_download(name, allow_patterns=[*patterns], ignore_patterns=_UNNEEDED, **options)


def _megabytes(size: int) -> str:
    return f"{max(size // 10**6, 1):,} MB"
