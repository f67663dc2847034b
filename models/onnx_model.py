"""Runs a transformer as int8 ONNX, preparing and caching it on first use."""

import hashlib
import json
import logging
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from ..config.allocator import release_freed_memory
from ..config.errors import ModelError, one_line
from ..config.paths import cache_folder
from ..config.privacy import disable_telemetry
from .download import model_folder
from .tokenizing import Tokenizer, write_tokenizer

Kind = Literal["embedder", "reranker"]
Floats = NDArray[np.float32]
Texts = Sequence[str] | Sequence[tuple[str, str]]

log = logging.getLogger(__name__)

IDLE_SECONDS = 300.0

_BATCH_TOKENS = 512
_RUNS_AT_ONCE = 2


class OnnxModel:
    def __init__(self, folder: Path) -> None:
        options = _session_options()
        import onnxruntime

        description = json.loads((folder / "model.json").read_text(encoding="utf-8"))
        self.query_prefix: str = description["query_prefix"]
        self.text_prefix: str = description["text_prefix"]
        self._pad_id: int = description["pad_id"]
        loadable = _loadable_copy(folder)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # Spinning threads burn a core between queries.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
            options.intra_op_num_threads = int(threads)
        self._session = onnxruntime.InferenceSession(loadable / "model.onnx", options)
        self._inputs = [entry.name for entry in self._session.get_inputs()]
        self._tokenizer = Tokenizer(loadable, description["max_tokens"])
        # The session keeps as much memory as its runs have ever needed together.
        self._running = threading.Semaphore(_RUNS_AT_ONCE)

    def run(self, texts: Texts) -> Floats:
        encodings = self._tokenizer.encode(
            [[text] if isinstance(text, str) else text for text in texts]
        )
        rows: dict[int, Floats] = {}
        for batch in _batches_by_length([len(encoding.ids) for encoding in encodings]):
            shape = (len(batch), len(encodings[batch[-1]].ids))
            feed = {
                "input_ids": np.full(shape, self._pad_id, np.int64),
                "attention_mask": np.zeros(shape, np.int64),
                "token_type_ids": np.zeros(shape, np.int64),
            }
            for row, index in enumerate(batch):
                encoding = encodings[index]
                feed["input_ids"][row, : len(encoding.ids)] = encoding.ids
                feed["attention_mask"][row, : len(encoding.ids)] = 1
                feed["token_type_ids"][row, : len(encoding.ids)] = encoding.type_ids
            with self._running:
                output = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
            rows.update(zip(batch, np.asarray(output), strict=True))
        return np.stack([rows[index] for index in range(len(texts))])


def _session_options() -> Any:
    disable_telemetry()
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return options


def _loadable_copy(folder: Path) -> Path:
    """The model as this version of ONNX Runtime optimises it, which is made on first use.

    Its weights are in a file of their own. That is mapped, not read, so loading takes no time and
    the vectors of words that never come up take no memory.
    """
    import onnxruntime

    loadable = folder / f"runtime-{onnxruntime.__version__}"
    if loadable.is_dir():
        return loadable
    with FileLock(f"{folder}.lock"):
        if loadable.is_dir():
            return loadable
        for outdated in folder.glob("runtime-*"):
            shutil.rmtree(outdated, ignore_errors=True)
        (draft := folder / "runtime-draft").mkdir(exist_ok=True)
        options = _session_options()
        # The next level would fit the file to this processor.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(draft / "model.onnx")
        weights = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(weights, "weights")
        onnxruntime.InferenceSession(folder / "model.onnx", options)
        write_tokenizer(folder / "tokenizer.json", draft)
        draft.rename(loadable)
    release_freed_memory()
    return loadable


def _batches_by_length(lengths: list[int]) -> Iterator[list[int]]:
    """Groups of indexes with similar lengths, so that little work goes into padding."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[index] > _BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(index)
    yield batch


def prepared_folder(kind: Kind, name: str) -> Path:
    digest = hashlib.sha256(name.encode()).hexdigest()[:12]
    return cache_folder() / "onnx-1" / f"{kind}-{Path(name).name}-{digest}"


class UnloadableModel:
    """An encoder that an idle process unloads until its next use."""

    def __init__(self, kind: Kind, name: str) -> None:
        self._open = partial(_open, kind, name, prepared_folder(kind, name))
        self._lock = threading.Lock()
        model = self.load()
        self.query_prefix, self.text_prefix = model.query_prefix, model.text_prefix

    def run(self, texts: Texts) -> Floats:
        return self.load().run(texts)

    def load(self) -> OnnxModel:
        with self._lock:
            model = self._open()
        _unloader.postpone()
        return model


class IdleUnloader:
    """Calls `unload` once `postpone` has not been called for a while."""

    def __init__(self, unload: Callable[[], None]) -> None:
        self._unload, self._lock = unload, threading.Lock()
        self._due = 0.0

    def postpone(self) -> None:
        with self._lock:
            if not self._due:
                threading.Thread(target=self._wait, name="everthread-unload", daemon=True).start()
            self._due = time.monotonic() + IDLE_SECONDS

    def _wait(self) -> None:
        while True:
            with self._lock:
                if (left := self._due - time.monotonic()) <= 0:
                    self._due = 0.0
                    break
            time.sleep(left)
        self._unload()


def _unload_all() -> None:
    _open.cache_clear()
    release_freed_memory()


_unloader = IdleUnloader(_unload_all)


@cache
def _open(kind: Kind, name: str, folder: Path) -> OnnxModel:
    """The model, shared by every agent in this process."""
    if not folder.is_dir():
        _prepare(kind, name, folder)
    try:
        return OnnxModel(folder)
    except Exception as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise ModelError(
            f"The cached copy of {name} was damaged and will be prepared again: {one_line(error)}"
        ) from error


def _prepare(kind: Kind, name: str, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if folder.is_dir():
            return
        log.info("Preparing the %s %s. This happens once.", kind, name)
        source, draft = model_folder(name), Path(f"{folder}.draft")
        draft.mkdir(exist_ok=True)
        command = [sys.executable, "-P", "-m", f"{__package__}.export", kind, source, draft]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
        if result.returncode:
            cause = result.stderr.strip().rpartition("\n")[2] or f"exit code {result.returncode}"
            raise ModelError(f"{name} could not be prepared as the {kind}: {one_line(cause)}")
        draft.rename(folder)
