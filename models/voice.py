"""Text to speech, by a server if one is set and by a local Piper voice if not.

A Piper voice is an ONNX model that reads eSpeak NG's phonemes. Piper's package and eSpeak NG are
under the GPL, so neither is linked: ONNX Runtime runs the model, and `espeak-ng` is a program.
"""

import asyncio
import io
import json
import re
import shutil
import subprocess
import unicodedata
import wave
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from ..config.errors import ModelError, SettingsError, one_line
from ..config.paths import user_path
from ..config.sections import VoiceSettings
from .download import model_files
from .served import client_of

LOCAL_VOICE = "en_US-ljspeech-medium"
_VOICES = "rhasspy/piper-voices"
_SERVER_MODEL, _SERVER_SPEAKER = "tts-1", "alloy"
_VOICE_NAME = re.compile(r"(([a-z]+)_[A-Z]+)-([\w]+)-(x_low|low|medium|high)")
_CLAUSE = re.compile(r"(.+?)(?:([,;:.!?])+(?:\s+|$)|$)", re.DOTALL)
_LANGUAGE_SWITCH = re.compile(r"\([a-z-]+\)")
_PAUSE_SECONDS = 0.2
_NOTE_RATE = 48_000


def is_served(chosen: VoiceSettings) -> bool:
    return bool(chosen.base_url or chosen.api_key)


def check_local(chosen: VoiceSettings) -> None:
    """Raise if the local voice could not speak, short of downloading it."""
    name = chosen.name or LOCAL_VOICE
    if not shutil.which("espeak-ng"):
        raise SettingsError("The local voice needs the program espeak-ng. Install it.")
    if not (_VOICE_NAME.fullmatch(name) or user_path(f"{name}.json").is_file()):
        raise SettingsError(
            f"The voice {name!r} is neither a Piper voice, like {LOCAL_VOICE}, "
            "nor an .onnx file with its .onnx.json beside it."
        )


async def synthesize(chosen: VoiceSettings, text: str) -> bytes:
    """A recording of the text: WAV from the local voice, and from a server as a rule MP3."""
    if not is_served(chosen):
        return await asyncio.to_thread(_speak_locally, chosen, text)
    async with client_of(chosen, "voice") as client:
        answer = await client.audio.speech.create(
            model=chosen.name or _SERVER_MODEL, voice=chosen.speaker or _SERVER_SPEAKER, input=text
        )
    if not answer.content or answer.content.lstrip().startswith((b"{", b"<")):
        raise ModelError("The voice server did not answer with sound.")
    return answer.content


def as_voice_note(recordings: Sequence[bytes]) -> bytes:
    """The recordings one after another as Opus in Ogg, which chats show as a voice note."""
    import av
    import numpy as np

    from .whisper import decode

    samples = np.concatenate([decode(each, _NOTE_RATE) for each in recordings])
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate = _NOTE_RATE
    with av.open(note := io.BytesIO(), "w", "ogg") as file:
        stream = file.add_stream("libopus", _NOTE_RATE, layout="mono", bit_rate=32_000)
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return note.getvalue()


def _speak_locally(chosen: VoiceSettings, text: str) -> bytes:
    check_local(chosen)
    return _load(chosen.name or LOCAL_VOICE).speak(text, chosen.speaker)


class _PiperVoice:
    def __init__(self, model: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # By default threads spin while they wait, which is many times slower on a busy machine.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_cpu_mem_arena = False
        try:
            self._config = json.loads(Path(f"{model}.json").read_bytes())
            self._ids: dict[str, list[int]] = self._config["phoneme_id_map"]
            self._session = onnxruntime.InferenceSession(model, options)
        except Exception as error:
            raise ModelError(f"{model.name} is not a Piper voice: {one_line(error)}") from error

    def speak(self, text: str, speaker: str | None) -> bytes:
        import numpy as np

        ids, pad = [], self._ids["_"]
        for phoneme in f"^{self._phonemes(text)}":
            if phoneme in self._ids:
                ids += self._ids[phoneme] + pad
        ids += self._ids["$"]
        scales = [self._config["inference"][k] for k in ("noise_scale", "length_scale", "noise_w")]
        inputs = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(scales, np.float32),
        }
        if self._config["num_speakers"] > 1:
            inputs["sid"] = np.array([self._config["speaker_id_map"].get(speaker, 0)], np.int64)
        samples = np.ravel(np.asarray(self._session.run(None, inputs)[0]))
        rate, loudest = self._config["audio"]["sample_rate"], max(np.abs(samples).max(), 0.01)
        with wave.open(recording := io.BytesIO(), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes((samples * 30_000 / loudest).astype("<i2").tobytes())
            file.writeframes(bytes(2 * int(rate * _PAUSE_SECONDS)))
        return recording.getvalue()

    def _phonemes(self, text: str) -> str:
        if self._config.get("phoneme_type") == "text":
            return unicodedata.normalize("NFD", text.casefold())
        language, clauses = self._config["espeak"]["voice"], []
        command = ["espeak-ng", "-q", "--ipa", "-b", "1", "-v", language, "--stdin"]
        # The program drops punctuation, which the voice takes its pauses and its melody from.
        for words, mark in _CLAUSE.findall(text):
            done = subprocess.run(command, input=words, capture_output=True, encoding="utf-8")
            if done.returncode:
                raise ModelError(f"espeak-ng failed: {one_line(done.stderr)}")
            clauses.append(" ".join(_LANGUAGE_SWITCH.sub("", done.stdout).split()) + mark)
        return unicodedata.normalize("NFD", " ".join(clauses))


@lru_cache(maxsize=1)
def _load(name: str) -> _PiperVoice:
    if not (parts := _VOICE_NAME.fullmatch(name)):
        return _PiperVoice(user_path(name))
    locale, language, voice, quality = parts.groups()
    path = f"{language}/{locale}/{voice}/{quality}/{name}.onnx"
    return _PiperVoice(model_files(_VOICES, [path, f"{path}.json"]) / path)
