"""Finds the homes of OpenClaw and Hermes among files, and tells what each of their files is.

Only what a pattern here names is ever opened, so keys and logins are not.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

from ..base import Importer
from ..input_files import InputFile
from .hermes import Hermes, HermesStore
from .openclaw import OpenClaw, OpenClawStore

SKILL_FILE = "SKILL.md"


@dataclass(frozen=True)
class Layout:
    """Where a program keeps things. Each is a pattern for a path within its home."""

    program: str
    signs: str
    """Files that no other program has."""
    conversations: Mapping[str, type[Importer]]
    memory: str
    persona: str
    """Its first group tells one agent's persona from another's."""
    skills: str
    read_with_others: str
    """What its databases refer to."""


_AGENT, _WORKSPACE, _PROFILE = r"agents/[^/]+/", r"workspace(-[^/]+|)/", r"(profiles/[^/]+/|)"
_TRANSCRIPT = rf"{_AGENT}sessions/[^/.]+\.jsonl(\.reset\.[^/]+|\.zst)?"
_STORE = rf"{_AGENT}agent/openclaw-agent\.sqlite"
_NOTES = r"(?!(BOOT|BOOTSTRAP|HEARTBEAT)\.md)([^/]+|memory/.+)\.md"
_OPENCLAW = Layout(
    "OpenClaw",
    signs=rf"{_STORE}|{_TRANSCRIPT}|workspace/(SOUL|MEMORY)\.md",
    conversations={_STORE: OpenClawStore, _TRANSCRIPT: OpenClaw},
    memory=rf"{_WORKSPACE}{_NOTES}",
    persona=rf"{_WORKSPACE}(IDENTITY|SOUL)\.md",
    skills=rf"({_WORKSPACE})?skills/.+",
    read_with_others=rf"{_STORE}-(wal|shm)|{_AGENT}sessions/cold/[^/]+",
)
# One that is kept outside the home, and is imported by itself.
_OPENCLAW_WORKSPACE = replace(_OPENCLAW, memory=_NOTES, persona=r"()(IDENTITY|SOUL)\.md")
_HERMES = Layout(
    "Hermes",
    signs=r"memories/(MEMORY|USER)\.md|hermes-agent/run_agent\.py",
    conversations={
        rf"{_PROFILE}state\.db": HermesStore,
        rf"{_PROFILE}sessions/([^/]+\.jsonl|session_[^/]+\.json)": Hermes,
    },
    memory=rf"{_PROFILE}memories/.+\.md",
    persona=rf"{_PROFILE}SOUL\.md",
    skills=rf"{_PROFILE}skills/.+",
    read_with_others=rf"{_PROFILE}state\.db-(wal|shm)",
)
_DEEPEST_SIGN = 4


_KEYS = re.compile(
    r"(^|/)((credentials?|secrets?|api[_-]?keys?)([./].*)?|id_(rsa|ed25519|ecdsa)"
    r"|[^/]*(auth|token|secret|credential|key|cookie|account)[^/]*\.(json|ya?ml|toml|txt)"
    r"|[^/]*\.(env|pem|key|p12))$",
    re.IGNORECASE,
)


class Use(Enum):
    """What a file that holds no conversations is read as."""

    NONE = auto()
    MEMORY = auto()
    OTHER = auto()


@dataclass
class AgentHome:
    """What an agent that is not ours has besides its conversations and its memory."""

    root: Path
    layout: Layout
    personas: dict[str, list[InputFile]] = field(default_factory=dict)
    """The files of each, by the name that it gets here."""
    skill_files: list[InputFile] = field(default_factory=list)

    def sort(self, file: InputFile) -> type[Importer] | Use:
        """The file's importer, or else its use. A persona's or a skill's is kept here."""
        name, layout = file.path.relative_to(self.root).as_posix(), self.layout
        is_link = not file.depth and file.path.is_symlink()
        if _KEYS.search(name) or (is_link and file.path.resolve().name != file.path.name):
            return Use.NONE
        for pattern, importer in layout.conversations.items():
            if re.fullmatch(pattern, name):
                return importer
        if found := re.fullmatch(layout.persona, name):
            self._add_persona(file, found[1])
        elif re.fullmatch(layout.skills, name):
            self.skill_files.append(file)
        elif re.fullmatch(layout.memory, name):
            return Use.MEMORY
        elif not re.fullmatch(layout.read_with_others, name):
            return Use.NONE
        return Use.OTHER

    def _add_persona(self, file: InputFile, agent: str) -> None:
        words = re.findall(r"\w+", f"{self.layout.program} {agent.removeprefix('profiles/')}")
        self.personas.setdefault("-".join(words).lower(), []).append(file)

    @property
    def skills(self) -> dict[Path, list[InputFile]]:
        """Each skill's files, by its folder. A file that belongs to none stands by itself."""
        folders = {each.path.parent for each in self.skill_files if each.path.name == SKILL_FILE}
        found: dict[Path, list[InputFile]] = {}
        for file in self.skill_files:
            holder = next((each for each in file.path.parents if each in folders), file.path)
            found.setdefault(holder, []).append(file)
        return found


def homes_among(files: Sequence[InputFile], top: Path) -> dict[Path, AgentHome]:
    """The homes at or under `top`, by their folders. None is inside another."""
    found: dict[Path, Layout] = {}
    paths = {file.path for file in files}
    for path in paths:
        parts = path.relative_to(top).parts
        for depth in range(1, min(len(parts), _DEEPEST_SIGN) + 1):
            for layout in (_OPENCLAW, _HERMES):
                if re.fullmatch(layout.signs, "/".join(parts[-depth:])):
                    found[path.parents[depth - 1]] = layout
        # A Hermes that has noted nothing yet has only files with everyday names.
        if path.name == "state.db" and (
            "hermes" in path.parent.name.lower() or path.with_name("SOUL.md") in paths
        ):
            found[path.parent] = _HERMES
    if top not in found and {top / "SOUL.md", top / "AGENTS.md"} <= paths:
        found[top] = _OPENCLAW_WORKSPACE
    outermost = (root for root in found if not found.keys() & root.parents)
    return {root: AgentHome(root, found[root]) for root in sorted(outermost)}
