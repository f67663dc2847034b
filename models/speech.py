"""Speech to text, by a server if one is set and by a local Whisper if not."""

import asyncio
import re
from functools import partial
from pathlib import PurePath

from ..config.errors import ModelError
from ..config.sections import SpeechSettings
from ..config.settings import Settings
from . import whisper
from .download import model_folder
from .served import client_of
from .subprocess_worker import SubprocessWorker

LOCAL_MODEL = "openai/whisper-small"
_OPENAI_MODEL = "gpt-transcribe"
_WHISPER_SERVER_MODEL = "whisper-1"
_LOCAL_SECONDS = 1800
_RECORDING = re.compile(
    rb"OggS\0|RIFF....WAVE|ID3[\x02-\x04]|\xff[\xe2\xe3\xf1-\xf3\xf9-\xfb]|fLaC|#!AMR"
    rb"|\0...ftyp|\x1aE\xdf\xa3",
    re.DOTALL,
)

# One for the process, so that the model is loaded once. It keeps nothing of a recording.
_worker = SubprocessWorker()


def is_recording(data: bytes) -> bool:
    """Whether it is sound or video. Ask `is_image` first: some images share MP4's container."""
    return bool(_RECORDING.match(data))


async def transcribe(settings: Settings, data: bytes, name: str) -> str:
    """What is said in a recording or a video. Empty if nothing is."""
    chosen = settings.speech
    if chosen.base_url or chosen.api_key:
        return await _on_server(chosen, data, name)
    folder = await asyncio.to_thread(model_folder, chosen.name or LOCAL_MODEL)
    return await _worker.call(
        whisper.transcribe, str(folder), data, chosen.language, seconds=_LOCAL_SECONDS
    )


async def _on_server(chosen: SpeechSettings, data: bytes, name: str) -> str:
    from openai import BadRequestError, NotFoundError, UnprocessableEntityError, omit

    # Servers go by the suffix, and not all know Telegram's .oga.
    suffix = ".ogg" if data.startswith(b"OggS") else PurePath(name).suffix.lower()
    async with client_of(chosen, "speech") as client:
        hear = partial(
            client.audio.transcriptions.create,
            file=(f"speech{suffix}", data),
            language=chosen.language or omit,
        )
        try:
            heard = await hear(model=chosen.name or _OPENAI_MODEL)
        except (BadRequestError, NotFoundError, UnprocessableEntityError):
            if chosen.name or not chosen.base_url:
                raise
            heard = await hear(model=_WHISPER_SERVER_MODEL)
    if not isinstance(text := getattr(heard, "text", None), str):
        raise ModelError("The speech server did not answer with a transcript.")
    return text.strip()
