"""Runs a sentence-transformers model as it was published, in torch: on a GPU, or to be exported."""

import shutil
import sys
from functools import cache
from typing import Any

import numpy as np

from ..config.errors import ModelError, one_line
from .download import model_folder
from .onnx_model import Floats, Kind, Texts


@cache
def gpu() -> str | None:
    """Torch's name for the GPU. Torch is slow to import, so it is asked only where one may be."""
    if sys.platform != "darwin" and not (shutil.which("nvidia-smi") or shutil.which("rocm-smi")):
        return None
    import torch

    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return accelerator.type if accelerator else None


class TorchEncoder:
    def __init__(self, kind: Kind, name: str, device: str) -> None:
        import torch
        from sentence_transformers import CrossEncoder, SentenceTransformer

        self._kind, self._name = kind, name
        # Some weights are published in half precision, and only eager attention can be exported.
        options = {"attn_implementation": "eager", "dtype": torch.float32}
        loader = SentenceTransformer if kind == "embedder" else CrossEncoder
        try:
            self.network: Any = loader(str(model_folder(name)), device=device, model_kwargs=options)
        except (OSError, ValueError, RuntimeError) as error:
            raise ModelError(f"{name} could not be loaded: {one_line(error)}") from error
        prompts = self.network.prompts or {}
        self.query_prefix: str = prompts.get("query") or ""
        self.text_prefix: str = prompts.get("document") or prompts.get("passage") or ""

    def run(self, texts: Texts) -> Floats:
        import torch

        quiet = {"show_progress_bar": False}
        try:
            if self._kind == "embedder":
                return np.asarray(self.network.encode(texts, prompt="", **quiet))
            return np.asarray(
                self.network.predict(texts, activation_fn=torch.nn.Identity(), **quiet)
            )
        except RuntimeError as error:  # Such as a GPU that is out of memory.
            raise ModelError(f"{self._name} failed: {one_line(error)}") from error
