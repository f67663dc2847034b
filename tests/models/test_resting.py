import threading
import weakref

import numpy as np
from helpers import eventually

from everthread.config.sections import RecallSettings
from everthread.models import onnx_model
from everthread.models.encoders import Embedder


def test_an_idle_model_is_let_go_and_answers_as_before(monkeypatch):
    embedder, texts = Embedder.of(RecallSettings()), ["Who has my spare key?"]
    before = embedder.embed(texts)
    loaded = weakref.ref(onnx_model.UnloadableModel("embedder", embedder.name).load())
    with monkeypatch.context() as patched:
        patched.setattr(onnx_model, "IDLE_SECONDS", 0.01)
        patched.setattr(onnx_model, "_unloader", onnx_model.IdleUnloader(onnx_model._unload_all))
        embedder.embed(texts)
        eventually(lambda: loaded() is None)
    assert np.array_equal(embedder.embed(texts), before)


def test_each_spell_of_use_ends_in_a_rest(monkeypatch):
    monkeypatch.setattr(onnx_model, "IDLE_SECONDS", 0.01)
    rests = threading.Semaphore(0)
    rest = onnx_model.IdleUnloader(rests.release)
    for _ in range(2):
        rest.postpone()
        assert rests.acquire(timeout=60)
