"""The abilities that a companion can have."""

from typing import Literal

Ability = Literal[
    "screen", "microphone", "meeting", "look", "input", "clipboard", "files", "commands"
]
ABILITIES: dict[Ability, str] = {
    "screen": "remembers the text in the window that is in front",
    "microphone": "transcribes the microphone",
    "meeting": "transcribes the sound that this computer plays",
    "look": "lets the agent take a screenshot and list the windows",
    "input": "lets the agent click and type",
    "clipboard": "lets the agent read and set the clipboard",
    "files": "lets the agent read and write in the granted folders",
    "commands": "lets the agent run programs as you, in any folder",
}
