"""Runs Whisper on a recording. It is called in a process of its own."""

import io
import os
from functools import lru_cache
from typing import Any

import numpy as np

from ..config.errors import InputError

RECORDING_MINUTES = 30

_RATE = 16_000
_WINDOW = 30 * _RATE
_SILENCE = 0.003
# Not FFmpeg's playlist formats, which would have it open other files and addresses.
_CONTAINERS = "ogg,wav,mp3,flac,aac,amr,mov,matroska"


def transcribe(folder: str, data: bytes, language: str | None) -> str:
    samples = decode(data)
    if np.abs(samples).max(initial=0) < _SILENCE:  # Whisper makes words up for silence.
        return ""
    processor, model = _load(folder)
    is_long = len(samples) > _WINDOW
    features = processor(
        samples,
        sampling_rate=_RATE,
        return_tensors="pt",
        return_attention_mask=True,
        truncation=False,
        padding="longest" if is_long else "max_length",
    ).to(model.device)
    knows_many = getattr(model.generation_config, "is_multilingual", False)
    options = {"task": "transcribe", "language": language} if knows_many else {}
    tokens = model.generate(**features, return_timestamps=is_long, **options)
    return processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()


def decode(data: bytes, rate: int = _RATE) -> np.ndarray:
    """One channel, by default at the rate Whisper was trained on."""
    import av
    from av.error import FFmpegError

    resampler, pieces, length = av.AudioResampler("flt", "mono", rate), [np.zeros(0, "f")], 0
    try:
        with av.open(io.BytesIO(data), "r", options={"format_whitelist": _CONTAINERS}) as file:
            if not file.streams.audio:
                raise InputError("It has no sound.")
            for frame in file.decode(audio=0):
                pieces += (each.to_ndarray()[0] for each in resampler.resample(frame))
                if (length := length + frame.samples / frame.rate) > RECORDING_MINUTES * 60:
                    raise InputError(f"It is longer than {RECORDING_MINUTES} minutes.")
    except FFmpegError:
        raise InputError("It is damaged, or not a recording.") from None
    return np.concatenate(pieces)


@lru_cache(maxsize=1)
def _load(folder: str) -> tuple[Any, Any]:
    # By default threads spin while they wait, which is many times slower on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    import torch
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    model: Any = WhisperForConditionalGeneration.from_pretrained(folder, dtype="float32")
    model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    return WhisperProcessor.from_pretrained(folder), model
