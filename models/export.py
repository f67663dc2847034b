"""Turns a sentence-transformers model into int8 ONNX.

It runs as a process of its own, so that torch's memory is given back when it ends:
`python -m everthread.models.export embedder|reranker SOURCE TARGET`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from onnxruntime.quantization import QuantType, quantize_dynamic

from .torch_encoder import TorchEncoder


class _Pipeline(torch.nn.Module):
    """All of a model's modules, pooling included, as one function of tensors."""

    def __init__(self, model: Any, inputs: list[str], output: str) -> None:
        super().__init__()
        self.model, self.inputs, self.output = model, inputs, output

    def forward(self, *tensors: torch.Tensor) -> torch.Tensor:
        return self.model(dict(zip(self.inputs, tensors, strict=True)))[self.output]


def export(kind: Any, source: str, target: Path) -> None:
    original = TorchEncoder(kind, source, "cpu")
    model, output = original.network, "sentence_embedding" if kind == "embedder" else "scores"
    sample = model.tokenizer(["A sample.", "A longer sample."], padding=True, return_tensors="pt")
    inputs = list(sample)
    full = target / "full.onnx"
    torch.onnx.export(
        _Pipeline(model, inputs, output).eval(),
        tuple(sample.values()),
        full,
        input_names=inputs,
        output_names=["output"],
        dynamic_axes={
            **{name: {0: "batch", 1: "tokens"} for name in inputs},
            "output": {0: "batch"},
        },
        opset_version=17,
        dynamo=False,
    )
    # Seven-bit weights keep the sums from saturating on processors without VNNI.
    quantize_dynamic(
        full,
        target / "model.onnx",
        weight_type=QuantType.QInt8,
        per_channel=True,
        reduce_range=True,
    )
    full.unlink()
    model.tokenizer.backend_tokenizer.save(str(target / "tokenizer.json"), pretty=False)
    description = {
        "max_tokens": min(model.max_seq_length or 512, 512),
        "pad_id": model.tokenizer.pad_token_id,
        "query_prefix": original.query_prefix,
        "text_prefix": original.text_prefix,
    }
    (target / "model.json").write_text(json.dumps(description), encoding="utf-8")


if __name__ == "__main__":
    export(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
