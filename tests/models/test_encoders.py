import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from helpers import EXAMPLE

from everthread.config.errors import ModelError
from everthread.config.sections import RecallSettings
from everthread.models import encoders
from everthread.models.encoders import Embedder, Reranker

DEFAULTS = RecallSettings()
TEXTS = [json.loads(line)["text"] for line in EXAMPLE.read_text(encoding="utf-8").splitlines()]
QUESTIONS = ["Who has my spare key?", "На что у меня аллергия?", "Where do I live?"]


class Embeddings(BaseHTTPRequestHandler):
    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.server.keys.append(self.headers["Authorization"])
        rows = Embedder(DEFAULTS.embedder).embed(texts).tolist()
        data = [{"index": index, "embedding": row} for index, row in enumerate(rows)]
        body = json.dumps(self.server.answer or {"data": data[::-1]}).encode()
        self.send_response(self.server.status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Embeddings) as server:
        server.keys, server.status, server.answer = [], 200, None
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_int8_ranks_as_the_original_does(monkeypatch):
    monkeypatch.setattr(encoders, "gpu", lambda: "cpu")
    int8, original = (Embedder(DEFAULTS.embedder, device) for device in ("cpu", "gpu"))
    assert (int8.embed(TEXTS) * original.embed(TEXTS)).sum(axis=1).min() > 0.97
    rerankers = [Reranker(DEFAULTS.reranker, device) for device in ("cpu", "gpu")]
    for question in QUESTIONS:
        logits = np.array([each.score(question, TEXTS) for each in rerankers])
        assert np.corrcoef(logits)[0, 1] > 0.95
        assert logits[0].argmax() == logits[1].argmax()


def test_a_gpu_that_fails_leaves_the_work_to_the_processor(monkeypatch, caplog):
    def broken(*_):
        raise ModelError("out of memory")

    monkeypatch.setattr(encoders, "gpu", lambda: "cuda")
    monkeypatch.setattr(encoders, "TorchEncoder", broken)
    assert Embedder(DEFAULTS.embedder).embed(["tea"] * 128).shape[0] == 128
    assert "without the GPU" in caplog.text


def test_texts_longer_than_the_model_reads_are_cut():
    long = "The key is under the mat. " * 400
    assert np.isfinite(Embedder(DEFAULTS.embedder).embed([long, ""])).all()
    assert np.isfinite(Reranker(DEFAULTS.reranker).score(long, [long])).all()


def test_an_embeddings_endpoint_serves_recall_and_gets_no_other_key(
    open_agent, server, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-only")
    agent = open_agent(
        recall__embedder="served", recall__embedder_url=server.url, recall__arms=["semantic"]
    )
    memory = agent.memory
    memory.import_file(EXAMPLE)
    assert any("hazelnuts" in pin.text for pin in agent.pins.all())
    assert "hazelnuts" in memory.recall(QUESTIONS[1])[0].text
    assert set(server.keys) == {"Bearer none"}


@pytest.mark.parametrize(
    ("status", "answer", "message"),
    [(401, {"error": "secret"}, "refused"), (200, {"data": []}, "one vector for each")],
)
def test_a_bad_endpoint_is_one_clear_error_and_keywords_still_answer(
    open_agent, server, status, answer, message
):
    server.status, server.answer = status, answer
    memory = open_agent(recall__embedder_url=server.url, recall__embedder_api_key="secret").memory
    with pytest.raises(ModelError, match=message) as raised:
        memory.import_file(EXAMPLE)
    assert "secret" not in str(raised.value)
    assert "Marta" in memory.recall("spare key")[0].text
    assert server.keys == ["Bearer secret"]
