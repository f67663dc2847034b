"""Serves a small real model with llama.cpp, which reads only its own file format."""

import json
import shutil
from contextlib import contextmanager

import gguf
import numpy as np
from helpers import answers, eventually, free_port, missing, running

from everthread.config.paths import cache_folder
from everthread.models.download import model_folder


@contextmanager
def llama_server(name, folder, context=4096):
    """Yields the base URL."""
    if not (program := shutil.which("llama-server")):
        missing("llama-server is not on PATH; install llama.cpp to try a real server")
    weights = cache_folder() / "gguf" / f"{name.rpartition('/')[2]}.gguf"
    if not weights.exists():
        weights.parent.mkdir(parents=True, exist_ok=True)
        _convert(model_folder(name), draft := weights.with_suffix(".draft"))
        draft.rename(weights)
    port = free_port()
    options = ["--host", "127.0.0.1", "--port", port, "-c", context, "-np", 1, "-t", 1]
    with running([program, "-m", weights, "--jinja", "-n", 300, *options], folder):
        eventually(lambda: answers(f"http://127.0.0.1:{port}/health"), 180)
        yield f"http://127.0.0.1:{port}/v1"


def _convert(source, target):
    """Writes a SmolLM2 model as 8-bit GGUF."""
    from safetensors import safe_open

    config, tokenizer, chat = (
        json.loads((source / f"{name}.json").read_text(encoding="utf-8"))
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary, special = (
        tokenizer["model"]["vocab"],
        {each["id"] for each in tokenizer["added_tokens"]},
    )
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    kinds = (gguf.TokenType.NORMAL, gguf.TokenType.CONTROL)
    writer.add_token_types([kinds[number in special] for number in range(len(vocabulary))])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(source / "model.safetensors", "pt") as tensors:
        for name in tensors.keys():  # noqa: SIM118
            values = tensors.get_tensor(name).float().numpy()
            if count := heads.get(name.split(".")[-2]):
                # llama.cpp rotates neighbouring rows together, not the two halves of a head.
                halves = values.reshape(count, 2, -1, values.shape[1])
                values = np.stack([halves[:, 0], halves[:, 1]], axis=2).reshape(values.shape)
            kind = (
                gguf.GGMLQuantizationType.Q8_0
                if values.ndim == 2
                else gguf.GGMLQuantizationType.F32
            )
            writer.add_tensor(
                names.get_name(name, (".weight",)), gguf.quantize(values, kind), raw_dtype=kind
            )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
