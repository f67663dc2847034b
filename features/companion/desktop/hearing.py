"""Cuts the microphone and a meeting's sound into utterances. The server transcribes them."""

import io
import time
import wave
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import numpy as np

from ..protocol import Capture
from .switches import DesktopSettings

SoundSource = Literal["microphone", "meeting"]

RATE = 16_000
FRAME = 480
"""30 ms, the longest that the detector takes."""
_LEAD_FRAMES, _PAUSE_FRAMES, _LEAST_VOICED, _MOST_FRAMES = 10, 25, 10, 930
_NEAR_DECIBELS = -24
_ECHO_SECONDS = 0.5


@dataclass
class Utterance:
    """Frames of 16-bit sound, from the start of speech to a pause."""

    frames: list[np.ndarray] = field(default_factory=list)
    levels: list[float] = field(default_factory=list)
    """Of the voiced frames, in decibels below full scale."""
    overlaps: bool = False
    """Whether the meeting was heard meanwhile, and so may have leaked into the microphone."""

    @property
    def is_near_and_alone(self) -> bool:
        """Even its quietest second is loud, so a far voice cannot ride along with the owner's."""
        second = RATE // FRAME
        starts = range(0, max(len(self.levels) - second, 0) + 1, second // 3)
        quietest = min(max(self.levels[at : at + second]) for at in starts)
        return quietest >= _NEAR_DECIBELS and not self.overlaps

    def capture(self, channel: SoundSource, *, is_headset: bool) -> Capture:
        with wave.open(file := io.BytesIO(), "wb") as sound:
            sound.setparams((1, 2, RATE, 0, "NONE", ""))
            sound.writeframes(np.concatenate(self.frames).tobytes())
        began = datetime.now(UTC) - timedelta(seconds=len(self.frames) * FRAME / RATE)
        is_owners = is_headset and self.is_near_and_alone
        return Capture(source=channel, time=began, sound=file.getvalue(), is_owners=is_owners)


class UtteranceCutter:
    """Is fed one channel's frames, and gives each utterance as it ends."""

    def __init__(self) -> None:
        import webrtcvad

        self._detector, self._lead = webrtcvad.Vad(2), deque[np.ndarray](maxlen=_LEAD_FRAMES)
        self._open: Utterance | None = None
        self._silent = 0

    @property
    def hears_speech(self) -> bool:
        return bool(self._open) and not self._silent

    def feed(self, samples: np.ndarray, *, meeting_speaks: bool = False) -> Utterance | None:
        frame = (samples.clip(-1, 1) * 32_767).astype("<i2")
        is_voiced = self._detector.is_speech(frame.tobytes(), RATE)
        if not self._open and not is_voiced:
            self._lead.append(frame)
            return None
        current = self._open = self._open or Utterance([*self._lead])
        current.frames.append(frame)
        self._silent = 0 if is_voiced else self._silent + 1
        if is_voiced:
            current.levels.append(10 * float(np.log10(np.mean(samples**2) + 1e-12)))
            current.overlaps |= meeting_speaks
        if self._silent < _PAUSE_FRAMES and len(current.frames) < _MOST_FRAMES:
            return None
        self._open = None
        self._lead.clear()
        return current if len(current.levels) >= _LEAST_VOICED else None


class Ears:
    """Both channels. A device is open only while its ability is on."""

    def __init__(self, settings: Callable[[], DesktopSettings]) -> None:
        self._settings, self._meeting_spoke = settings, -float("inf")

    def listen(self, channel: SoundSource, is_closing: Callable[[], bool]) -> Iterator[Capture]:
        """Until the ability is switched off. What is being said at that moment is dropped."""
        import soundcard

        headset, cutter = self._settings().headset, UtteranceCutter()
        if channel == "meeting":
            device = _loopback()
        elif headset:  # Never another in its place, whose speech would count as the owner's.
            device = next((x for x in soundcard.all_microphones() if x.name == headset), None)
        else:
            device = soundcard.default_microphone()
        if device is None:
            raise OSError(
                f"{headset if channel == 'microphone' else 'A loopback device'} is absent"
            )
        is_headset = channel == "microphone" and bool(headset)
        # In small blocks, or one channel would be heard up to two seconds after the other.
        with device.recorder(RATE, channels=1, blocksize=4 * FRAME) as recorder:
            while not is_closing():
                samples, now = recorder.record(FRAME)[:, 0], self._settings()
                if not now.allows(channel) or now.headset != headset:
                    return
                echoes = time.monotonic() - self._meeting_spoke < _ECHO_SECONDS
                if utterance := cutter.feed(samples, meeting_speaks=echoes):
                    yield utterance.capture(channel, is_headset=is_headset)
                if channel == "meeting" and cutter.hears_speech:
                    self._meeting_spoke = time.monotonic()


def _loopback() -> Any:
    """What the default speaker plays. On macOS that takes a virtual device, such as BlackHole."""
    import soundcard

    speaker = soundcard.default_speaker().name
    devices = soundcard.all_microphones(include_loopback=True)
    return next(
        (x for x in devices if (x.isloopback and speaker in x.name) or "BlackHole" in x.name), None
    )
