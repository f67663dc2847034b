import io
import wave

import pytest
from helpers import eventually
from websites import Site

from everthread.models.whisper import decode


def one_second():
    with wave.open(sound := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(b"\0\x10\0\xf0" * 4000)
    return sound.getvalue()


def test_a_voice_note_is_answered_with_text_and_a_voice_note(start_bot, telegram, model, settled):
    with Site() as site:
        site.pages |= {"/audio/transcriptions": {"text": "Hi."}, "/audio/speech": one_second()}
        servers = {"speech__base_url": site.url, "voice__base_url": site.url}
        bot = start_bot(telegram__voice_replies=True, recall__enabled=False, **servers)
        model.will("Hello. How are you?", "Typed back.")
        telegram.write(voice=telegram.file(b"OggS\0\2 sound", duration=2))
        eventually(lambda: telegram.called("sendVoice"))
        telegram.write("Now I type")
        telegram.shown("Typed back.")
        settled(bot)
    text, note, _ = telegram.sent
    assert (text.text, note.file[0]) == ("Hello. How are you?", "sendVoice")
    assert len(decode(note.file[2])) == pytest.approx(2 * 16_000, rel=0.05)
