"""A real X server with a window manager, real windows on it, and a sound server."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

_WINDOW = """
import sys, tkinter
app, title, place, text = sys.argv[1:]
root = tkinter.Tk(className=app)
root.title(title)
root.geometry(place)
box = tkinter.Text(root, font=("DejaVu Sans", -15), wrap="word", bg="white")
box.insert("1.0", text)
box.pack(fill="both", expand=True)
box.focus_set()
box.bind("<Control-s>", lambda _: print(repr(box.get("1.0", "end-1c")), flush=True))
box.bind("<Button-1>", lambda event: print("click", event.x_root, event.y_root, flush=True))
root.wait_visibility()
print("shown", flush=True)
root.mainloop()
"""


def lacking(*programs):
    return [each for each in programs if not shutil.which(each)]


@contextmanager
def process(*command, **options):
    with subprocess.Popen([*map(str, command)], text=True, **options) as started:
        try:
            yield started
        finally:
            started.terminate()


@contextmanager
def x_server(size="1920x1080"):
    """Gives the environment in which programs show on it."""
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", f"{size}x24", "-nolisten", "tcp"]
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with tempfile.TemporaryDirectory() as folder, process(*command, "-noreset", **quiet) as server:
        (authority := Path(folder, "authority")).touch()
        names = {"DISPLAY": f":{server.stdout.readline().strip()}", "XAUTHORITY": str(authority)}
        names["XDG_SESSION_TYPE"] = "x11"
        with process("openbox", "--startup", "echo up", env=os.environ | names, **quiet) as manager:
            manager.stdout.readline()
            yield names


@contextmanager
def window(app, title, text="", place="900x500+40+200"):
    """A text editor. Its output tells of clicks, and on ctrl+s what it holds."""
    command = [sys.executable, "-c", _WINDOW, app, title, place, text]
    with process(*command, stdout=subprocess.PIPE) as shown:
        shown.stdout.readline()
        yield shown


@contextmanager
def sound_server():
    """PulseAudio with speakers, and a microphone that hears what is played to `mouth`."""
    with ExitStack() as held:
        folder = held.enter_context(tempfile.TemporaryDirectory())
        modules = [
            "module-null-sink sink_name=speakers norewinds=1 "
            "sink_properties=device.description=Speakers",
            "module-null-sink sink_name=mouth norewinds=1",
            "module-remap-source master=mouth.monitor source_name=headset "
            "source_properties=device.description=Headset",
            f"module-native-protocol-unix auth-anonymous=1 socket={folder}/socket",
        ]
        loads = [f"--load={each}" for each in modules]
        env = os.environ | {"HOME": folder, "XDG_RUNTIME_DIR": folder}
        options = {"env": env, "stderr": subprocess.DEVNULL}
        held.enter_context(process("pulseaudio", "-n", "--exit-idle-time=-1", *loads, **options))
        yield Path(folder, "socket")


def spoken(text, voice="en-us"):
    """Synthesised speech as a WAV file's bytes."""
    command = ["espeak-ng", "--stdout", "-s", "140", "-v", voice, text]
    return subprocess.run(command, capture_output=True, check=True).stdout


def utterances(sound, decibels=0, *, meeting_speaks=False):
    """What the companion cuts from a recording that is so much quieter, over a room's noise."""
    from everthread.features.companion.desktop.hearing import FRAME, RATE, UtteranceCutter
    from everthread.models.whisper import decode

    voice = decode(sound) * 10 ** (decibels / 20)
    samples = np.concatenate([np.zeros(RATE), voice, np.zeros(2 * RATE)])
    samples += np.random.default_rng(0).normal(0, 0.0005, len(samples))
    frames, cutter = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME), UtteranceCutter()
    return [x for each in frames if (x := cutter.feed(each, meeting_speaks=meeting_speaks))]
