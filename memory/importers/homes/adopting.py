"""Makes another agent's personas and skills this one's."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ....config.errors import InputError
from ....config.limits import PERSONALITY_CHARS, checked_file_name
from ....config.paths import Home
from ....record.database import Record
from ...index.indexer import Progress
from ...personalities import Personalities
from ...reading.text import decode_text
from ..input_files import InputFile, cause_of
from ..report import ImportReport, LeftOut
from .layout import SKILL_FILE, AgentHome

SKILL_BYTES = 50 * 10**6

_NOT_TAKEN = "personas and skills that were not taken"


class HomeImport:
    """The import of a home's personas and skills. What is here already is never replaced."""

    def __init__(self, record: Record, home: Home, other: AgentHome, trusted: bool) -> None:
        self._home, self._other, self._trusted = home, other, trusted
        self._personalities = Personalities(record, home.personalities)
        self.report = ImportReport(str(other.root), "agent", other.layout.program)

    def store(self, progress: Progress) -> ImportReport:
        skills = self._other.skills
        for path, files in list(skills.items()):
            is_loose = files[0].path == path
            if is_loose or _is_bundled(path, files):
                reason = (
                    "files of no skill" if is_loose else f"skills that come with {self._program}"
                )
                self.report.leave_out([LeftOut(path.name, reason)])
                del skills[path]
        if not self._trusted and (skills or self._other.personas):
            names = [*self._other.personas, *(folder.name for folder in skills)]
            self.report.leave_out(LeftOut(name, _NOT_TAKEN) for name in names)
            self.report.notes.append(
                "Personas and skills instruct the agent. If they are yours, repeat with --trust."
            )
            return self.report
        personas = [x for x in self._other.personas.items() if self._take(self._persona, *x)]
        taken = [x for x in skills.items() if self._take(self._skill, *x)]
        if personas:
            self.report.notes.append(f"New personalities: {', '.join(x for x, _ in personas)}.")
        if taken:
            self.report.notes.append(f"New skills: {', '.join(x.name for x, _ in taken)}.")
        return self.report

    @property
    def _program(self) -> str:
        return self._other.layout.program

    def _take(
        self, add: Callable[[Any, list[InputFile]], bool], name: str | Path, files: list[InputFile]
    ) -> bool:
        try:
            is_new = add(name, files)
        except InputError as error:
            cause = cause_of(error, files[0].path).rstrip(".")
            self.report.leave_out([LeftOut(Path(name).name, _NOT_TAKEN, cause)])
            return False
        if is_new:
            self.report.imported += 1
        else:
            self.report.already_stored += 1
        return is_new

    def _persona(self, name: str, files: list[InputFile]) -> bool:
        if self._personalities.versions(name):
            return False
        texts = []
        for file in files:
            with file.open() as stream:  # More than a personality holds, which then says so.
                texts.append(decode_text(stream.read(8 * PERSONALITY_CHARS)).strip())
        about = f"The persona that the owner set up in {self._program}. It fits any talk with them."
        head = f"---\ndescription: {about}\n---"
        self._personalities.save(name, "\n\n".join([head, *texts]) + "\n")
        return True

    def _skill(self, folder: Path, files: list[InputFile]) -> bool:
        target = self._home.skills / checked_file_name(folder.name, "skill")
        if target.exists():
            if not _has_same_instructions(target, files):
                raise InputError("you have another skill of this name")
            return False
        if sum(each.size for each in files) > SKILL_BYTES:
            raise InputError(f"is larger than {SKILL_BYTES // 10**6} MB")
        self._home.skills.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=self._home.skills) as scratch:
            for file in files:
                path = Path(scratch, "skill", file.path.relative_to(folder))
                path.parent.mkdir(parents=True, exist_ok=True)
                with file.open() as stream, path.open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
                if not file.depth:
                    shutil.copymode(file.path, path)
            Path(scratch, "skill").rename(target)
        return True


def _has_same_instructions(folder: Path, files: list[InputFile]) -> bool:
    with suppress(OSError), next(x for x in files if x.path.name == SKILL_FILE).open() as stream:
        ours = (folder / SKILL_FILE).read_bytes()
        return stream.read(len(ours) + 1) == ours
    return False


def _is_bundled(folder: Path, files: list[InputFile]) -> bool:
    """Whether Hermes installed it, and nobody has changed it. Such skills need Hermes's tools."""
    lists = (each / ".bundled_manifest" for each in folder.parents[:3])
    if files[0].depth or not (path := next(filter(Path.is_file, lists), None)):
        return False
    digest = hashlib.md5(usedforsecurity=False)
    with suppress(InputError, OSError):
        for file in sorted(files, key=lambda each: each.path):
            with file.open() as stream:
                digest.update(
                    str(file.path.relative_to(folder)).encode() + stream.read(SKILL_BYTES)
                )
        return f":{digest.hexdigest()}" in path.read_text(errors="replace")
    return False
