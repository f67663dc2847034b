import asyncio
import io
import shutil
import subprocess

import docx
import pytest
from helpers import files_holding, missing
from websites import Serve

from everthread.agent import Attachment, Incoming
from everthread.config.errors import InputError
from everthread.config.settings import Settings
from everthread.models import whisper
from everthread.models.speech import transcribe

VOICE = Attachment("voice.oga", b"OggS\0\2 sound")
OPUS = ("-c:a", "libopus", "-f", "ogg")


@pytest.fixture
def listener(site, quick):
    site.pages["/audio/transcriptions"] = {"text": " I am a surgeon in Tromsø. "}
    return quick(speech={"base_url": site.url, "language": "en"})


def kinds_found(agent, query):
    return {hit.kind for hit in agent.memory.recall(query, 5) if query in hit.text}


def test_a_voice_message_is_the_owners_own_words(listener, site, model):
    listener.ask(Incoming(attachments=[VOICE]))
    assert "I am a surgeon in Tromsø." in model.prompt
    assert kinds_found(listener, "surgeon") == {"message"}
    assert b'filename="speech.ogg"' in site.visits[0].body and VOICE.data in site.visits[0].body


def test_a_speech_server_is_asked_for_openais_model_and_then_for_whisper(listener, site, model):
    site.pages["/audio/transcriptions"] = Serve({}, 404)
    listener.ask(Incoming("Listen", [VOICE]))
    first, second = (visit.body for visit in site.visits)
    assert b"gpt-transcribe" in first and b"whisper-1" in second


def test_a_forwarded_recording_is_not(listener, model):
    listener.ask(Incoming("Listen", [Attachment(VOICE.name, VOICE.data, forwarded=True)]))
    assert "someone else, who says: I am a surgeon" in model.prompt
    assert kinds_found(listener, "surgeon") == {"document"}


def test_what_cannot_be_read_is_named_and_the_rest_goes_on(listener, site, model):
    site.pages["/audio/transcriptions"] = Serve({}, 401)
    files = [
        VOICE,
        Attachment("C:\\Users\\me\\app.exe", b"MZ\0\0\0\0\0\0" + bytes(99)),
        Attachment("empty.txt", b""),
        Attachment("film.bin", bytes(50_000_001)),
        Attachment("cars.txt", "BMW: 4417".encode("utf-16")),
    ]
    listener.ask(Incoming("Five files", files))
    told = ["refused speech.api_key", "attachment app.exe could not be read", "holds no text"]
    for words in [*told, "larger than 50 MB", "BMW: 4417", "Five files"]:
        assert words in model.prompt


def test_a_document_is_read_recalled_and_erased_with_its_message(quick, model, home):
    lease = docx.Document()
    for number in range(40):
        lease.add_paragraph(
            f"Clause {number}. The tenant keeps the stairs and the yard clean. " * 3
        )
    lease.add_paragraph("The deposit is held by Quillfeather Bank.")
    lease.save(file := io.BytesIO())
    agent = quick()
    agent.ask(Incoming("My lease", [Attachment("lease.docx", file.getvalue())]), thread="flat")
    assert "Clause 0." in model.prompt
    agent.ask("Which bank holds the deposit?")
    assert "Quillfeather" in model.prompt and "lease.docx" in model.prompt
    agent.forget(agent.preview_forgetting(thread="flat"))
    assert files_holding(home, "Quillfeather") == []


def recording(tmp_path, text, *encoding):
    if not (shutil.which("espeak-ng") and shutil.which("ffmpeg")):
        missing("Install espeak-ng and ffmpeg.")
    subprocess.run(
        ["espeak-ng", "-v", "en-us", "-s", "140", "-w", tmp_path / "a.wav", text], check=True
    )
    subprocess.run(
        ["ffmpeg", "-y", "-i", tmp_path / "a.wav", *encoding, tmp_path / "b"], check=True
    )
    return (tmp_path / "b").read_bytes()


@pytest.mark.parametrize(
    "encoding", [OPUS, ("-f", "mp3"), ("-f", "ipod", "-ac", "2"), ("-f", "webm"), ("-f", "flac")]
)
def test_the_usual_recordings_are_decoded(tmp_path, encoding):
    samples = whisper.decode(recording(tmp_path, "Good morning to you all", "-t", "1", *encoding))
    assert len(samples) == pytest.approx(16_000, rel=0.1) and abs(samples).max() > 0.1


def test_a_damaged_or_endless_recording_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="damaged"):
        whisper.decode(VOICE.data)
    monkeypatch.setattr(whisper, "RECORDING_MINUTES", 0.01)
    with pytest.raises(InputError, match="longer than"):
        whisper.decode(recording(tmp_path, "Good morning to you all", *OPUS))


@pytest.mark.slow
def test_local_whisper_hears_telegrams_voice_messages(quick, model, tmp_path):
    agent = quick(speech__name="openai/whisper-base")
    short = recording(tmp_path, "Please remind me to call my mother tomorrow morning.", *OPUS)
    agent.ask(Incoming(attachments=[Attachment("voice.oga", short)]))
    assert "call my mother tomorrow" in model.prompt.lower()

    settings = Settings(speech={"name": "openai/whisper-base", "language": "en"})
    days = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
    week = " ".join(
        f"On {day} we will go to the market, and then we will come home." for day in days
    )
    long = recording(tmp_path, f"{week} The last word is telephone.", *OPUS)
    assert len(whisper.decode(long)) > 30 * 16_000
    assert "telephone" in asyncio.run(transcribe(settings, long, "long.ogg"))
    silence = recording(tmp_path, "Hello there", "-af", "volume=0", *OPUS)
    assert asyncio.run(transcribe(settings, silence, "silence.ogg")) == ""
