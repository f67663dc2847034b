"""The local model's process: one JSON task a line in, JSON events out."""

import json
import signal
import sys
from typing import Any


def _send(**event: Any) -> None:
    print(json.dumps(event), flush=True)


def serve(folder: str) -> None:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

    class Streamer(TextStreamer):
        def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
            _send(text=text)

    tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    device = torch.accelerator.current_accelerator(check_available=True)
    # Most processors have no half-precision arithmetic, and emulate it several times slower.
    model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype="auto" if device else "float32")
    model.to(device or "cpu")
    for line in sys.stdin:
        task = json.loads(line)
        prompt = tokenizer.apply_chat_template(
            task["messages"], add_generation_prompt=True, return_dict=True, return_tensors="pt"
        ).to(model.device)
        length = prompt["input_ids"].shape[1]
        if length + task["reply_tokens"] > task["context_tokens"]:
            _send(overflow=True)
            continue
        output = model.generate(
            **prompt,
            max_new_tokens=task["reply_tokens"],
            do_sample=False,
            streamer=Streamer(tokenizer, skip_prompt=True, skip_special_tokens=True),
        )
        _send(input_tokens=length, output_tokens=output.shape[1] - length)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on.
    try:
        serve(sys.argv[1])
    except Exception as error:  # noqa: BLE001
        _send(error=" ".join(str(error).split())[:300])
