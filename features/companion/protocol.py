"""The messages between a companion and the server, as JSON over one WebSocket."""

import secrets
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter

from ...config.companion import Ability

PATH = "/companion"
MESSAGE_BYTES = 12_000_000
CAPTURE_CHARS = 20_000
LABEL_CHARS = 200
MOST_SECONDS = 300
OUTPUT_CHARS = 20_000
REVOKED = 4001
"""The code with which the server closes the socket of a token that it does not know."""

MessageId = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


def _new_id() -> str:
    return secrets.token_hex(16)


class _Message(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", frozen=True)


class DesktopStatus(_Message):
    """What is switched on. It is sent first, and again when it changes."""

    type: Literal["status"] = "status"
    abilities: list[Ability] = []
    paused: bool = False
    is_behind: bool = False
    """Whether captures have been waiting there for more than a moment."""


class Capture(_Message):
    """New text from one window, or one utterance. It is sent until the server acknowledges it."""

    type: Literal["capture"] = "capture"
    id: MessageId = Field(default_factory=_new_id)
    time: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    source: Literal["screen", "microphone", "meeting"] = "screen"
    app: str = Field(default="", max_length=LABEL_CHARS)
    title: str = Field(default="", max_length=LABEL_CHARS)
    text: str = Field(default="", max_length=CAPTURE_CHARS)
    sound: bytes = b""
    is_owners: bool = False
    """Whether it was spoken on the owner's own channel."""

    @property
    def place(self) -> str:
        """The application, or for speech the channel."""
        return self.app if self.source == "screen" else self.source


class Acknowledgement(_Message):
    """The server is done with a capture, or else wants it again later."""

    type: Literal["acknowledgement"] = "acknowledgement"
    id: MessageId
    again: bool = False


class Look(_Message):
    """A screenshot, or the list of windows."""

    do: Literal["screenshot", "windows"]


class Click(_Message):
    """A click, made only if the window in front has `window` in its title."""

    do: Literal["click"] = "click"
    window: str = Field(min_length=1)
    x: int
    y: int


class Keystrokes(_Message):
    """A text to type, or a chord such as ctrl+s to press, with the same check of the window."""

    do: Literal["type", "press"]
    window: str = Field(min_length=1)
    text: str = Field(min_length=1, max_length=OUTPUT_CHARS)


class UseClipboard(_Message):
    """Reads the clipboard, or sets it to `text`."""

    do: Literal["clipboard"] = "clipboard"
    text: str | None = None


class UseFile(_Message):
    """Reads a file or a folder, or writes `text`. With no path, it lists the granted folders."""

    do: Literal["file"] = "file"
    path: str = ""
    text: str | None = None


class RunProgram(_Message):
    """A program with its arguments. No shell reads them."""

    do: Literal["run"] = "run"
    command: list[str] = Field(min_length=1)


DesktopAction = Look | Click | Keystrokes | UseClipboard | UseFile | RunProgram
ABILITY_OF: dict[type[DesktopAction], Ability] = {
    Look: "look",
    Click: "input",
    Keystrokes: "input",
    UseClipboard: "clipboard",
    UseFile: "files",
    RunProgram: "commands",
}


class DesktopRequest(_Message):
    """One action. The companion holds it to these limits, and never carries an id out twice."""

    type: Literal["request"] = "request"
    id: MessageId = Field(default_factory=_new_id)
    action: DesktopAction = Field(discriminator="do")
    seconds: float = Field(default=30, gt=0, le=MOST_SECONDS)
    output_chars: int = Field(default=OUTPUT_CHARS, gt=0, le=OUTPUT_CHARS)


class DesktopReceipt(_Message):
    """What came of a request."""

    type: Literal["receipt"] = "receipt"
    id: MessageId
    outcome: Literal["done", "refused", "failed", "stopped"]
    output: str = Field(default="", max_length=OUTPUT_CHARS)
    is_cut: bool = False
    seconds: float = 0
    picture: bytes = b""

    def __str__(self) -> str:
        cut = ", output cut short" if self.is_cut else ""
        return f"Receipt {self.id[:8]}: {self.outcome} in {self.seconds:.1f} s{cut}.\n{self.output}"


FROM_DESKTOP = TypeAdapter[DesktopStatus | Capture | DesktopReceipt](
    Annotated[DesktopStatus | Capture | DesktopReceipt, Field(discriminator="type")]
)
FROM_SERVER = TypeAdapter[Acknowledgement | DesktopRequest](
    Annotated[Acknowledgement | DesktopRequest, Field(discriminator="type")]
)
