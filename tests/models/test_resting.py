import threading
import weakref

import numpy as np
from helpers import eventually

from everthread.config.recall import RecallSettings
from everthread.models import onnx_model
from everthread.models import onnx_model as idle_unloader
from everthread.models.encoders import Embedder


def test_an_idle_model_is_let_go_and_answers_as_before(monkeypatch):
    embedder, texts = Embedder.of(RecallSettings()), ["Who has my spare key?"]
    before = embedder.embed(texts)
    loaded = weakref.ref(onnx_model.load("embedder", embedder.name))
    with monkeypatch.context() as patched:
        patched.setattr(idle_unloader, "REST_SECONDS", 0.01)
        patched.setattr(onnx_model, "_rest", idle_unloader.IdleUnloader(onnx_model._let_go))
        embedder.embed(texts)
        eventually(lambda: loaded() is None and not onnx_model._tokenizers)
    assert np.array_equal(embedder.embed(texts), before)


def test_each_spell_of_use_ends_in_a_rest(monkeypatch):
    monkeypatch.setattr(idle_unloader, "REST_SECONDS", 0.01)
    rests = threading.Semaphore(0)
    rest = idle_unloader.IdleUnloader(rests.release)
    for _ in range(2):
        rest.put_off()
        assert rests.acquire(timeout=60)
