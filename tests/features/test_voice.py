import asyncio
import json
import shutil
import threading
from base64 import b64decode

import pytest
from helpers import missing
from scripted import Say
from serving import serving
from websites import Serve, Site

from everthread.features.voice import spoken_sentences
from everthread.models.speech import transcribe

RECORDING = b"OggS\0\2 sound"
REPLY = """## Your **day**
Dr. Lee is at 3.30 😀. See [the map. It is new](https://maps.example/a.b) or https://example.org/x?y=1.

```sh
rm -r old. Done.
```

1. Buy `oat` milk
2. Call Åsa
"""


def test_what_is_said_has_no_markup_and_is_the_same_while_the_reply_grows():
    whole = spoken_sentences(REPLY)
    assert whole == [
        "Your day",
        "Dr. Lee is at 3.30 .",
        "See the map.",
        "It is new or example.org.",
        "Buy oat milk",
        "Call Åsa",
    ]
    for length in range(len(REPLY)):
        so_far = spoken_sentences(REPLY[:length], is_whole=False)
        assert so_far == whole[: len(so_far)]
    assert max(map(len, spoken_sentences("word " * 500 + "字" * 700))) <= 300


def test_a_reply_is_spoken_before_it_ends_and_stop_ends_it(model, open_agent):
    with Site() as site:
        site.pages["/audio/transcriptions"] = {"text": "When is my train?"}
        site.pages["/audio/speech"] = b"ID3\4 sound"
        servers = {"speech__base_url": site.url, "voice__base_url": site.url}
        agent = open_agent(recall__enabled=False, voice__speaker="nova", **servers)
        model.will(Say("It leaves at six. The platform", hold=(held := threading.Event())))
        with serving(agent) as served:
            talk = served.client.stream("POST", "/ui/voice/talk?name=voice.ogg", content=RECORDING)
            with talk as answer:
                lines = map(json.loads, answer.iter_lines())
                first = next(lines)
                served.client.post("/ui/chat/stop")
                assert list(lines) == [{"stopped": True}]
            held.set()
            asked = json.loads(site.visits[-1].body)
            site.pages["/audio/speech"] = Serve({}, 401)
            assert "refused voice.api_key" in served.client.post("/ui/voice/read").json()["error"]
    assert (first["text"], b64decode(first["sound"])) == ("It leaves at six.", b"ID3\4 sound")
    assert asked == {"model": "tts-1", "voice": "nova", "input": "It leaves at six."}
    assert agent.threads.history()[0].text == "When is my train?"


@pytest.mark.slow
def test_the_local_voice_is_understood(open_agent):
    if not shutil.which("espeak-ng"):
        missing("Install espeak-ng to test speech.")
    agent = open_agent(speech__name="openai/whisper-base", speech__language="en")
    note = agent.voice.note(
        "Your **train** leaves on Monday. Take an umbrella, because of the rain!"
    )
    heard = asyncio.run(transcribe(agent.settings, note.data, note.name)).lower()
    assert all(word in heard for word in ("train", "monday", "umbrella", "rain")), heard


def test_doctor_says_what_the_local_voice_lacks(cli, configure, model, monkeypatch):
    configure(voice__name="en_GB-cori-high")
    monkeypatch.setenv("PATH", "")
    (row,) = (each for each in json.loads(cli("doctor", "--json").out) if each["name"] == "voice")
    assert row["status"] == "fault" and "espeak-ng" in row["detail"]
