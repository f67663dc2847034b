"""Serves a small real model with llama.cpp, which reads only its own file format."""

import json
import os
import shutil
from contextlib import contextmanager

import gguf
import numpy as np
from helpers import answers, eventually, free_port, missing, running

from everthread.config.paths import cache_folder
from everthread.models.download import model_folder

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# The small model was not trained on tools, but it can copy. So a template that is to bring about
# a call shows it only these examples after the owner's message. The server's parsing is real.
EXAMPLE = "<|im_start|>user\nGo.<|im_end|>\n<|im_start|>assistant\n"
TOOL_TEMPLATE = """\
{%- if tools and messages[-1].role == 'user' and PRIMED -%}
PRIMING
{%- else -%}
{%- if tools %}<|im_start|>system
Tools: {% for tool in tools %}{{ tool.function.name }} {% endfor %}<|im_end|>
{% endif -%}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or '' }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor -%}
{%- endif -%}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif -%}
"""


def priming(tool, arguments):
    """A prompt, up to the assistant's turn, after which the small model makes this call."""
    call = json.dumps({"name": tool, "arguments": arguments})
    shown = f"{EXAMPLE}<tool_call>\n{call}\n</tool_call><|im_end|>\n"
    return shown * 3 + EXAMPLE.removesuffix("<|im_start|>assistant\n")


def gguf_of(name):
    """The model in llama.cpp's format, made once and kept in the cache."""
    weights = cache_folder() / "gguf" / f"{name.rpartition('/')[2]}.gguf"
    if not weights.exists():
        weights.parent.mkdir(parents=True, exist_ok=True)
        _convert(model_folder(name), draft := weights.with_suffix(f".{os.getpid()}.draft"))
        draft.replace(weights)
    return weights


@contextmanager
def llama_server(name, folder, context=4096, calls=None):
    """Yields the base URL. The model's own template has no place for tools.

    With `calls`, a tool's name and arguments, it makes that call whenever the tool is offered
    and the last message is the owner's.
    """
    if not (program := shutil.which("llama-server")):
        missing("llama-server is not on PATH; install llama.cpp to try a real server")
    port = free_port()
    options = ["--host", "127.0.0.1", "--port", port, "-c", context, "-np", 1, "-t", 1]
    if calls:
        is_offered = f"'{calls[0]}' in tools | map(attribute='function') | map(attribute='name')"
        template = TOOL_TEMPLATE.replace("PRIMED", f"({is_offered} | list)")
        template = template.replace("PRIMING", f"{{{{ {json.dumps(priming(*calls))} }}}}")
        options += ["--chat-template", template, "--temp", 0]
    with running([program, "-m", gguf_of(name), "--jinja", "-n", 300, *options], folder):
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
