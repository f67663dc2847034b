"""The skills that an agent has: the built-in ones, and over them the owner's."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from ...config.errors import InputError
from ...config.limits import checked_file_name
from ...config.paths import StrPath, user_path, write_private
from ...memory.quoting import as_one_line
from .skill import FILE_NAME, Skill

LISTING_CHARS = 12_000

_BUILT_IN = Path(__file__).with_name("built_in")
_HEADING = "# Skills\nWhen a task fits one of these, read it first with skill_load."


class Skills:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def all(self) -> dict[str, Skill]:
        """By name, as their files are now. One that cannot be read is left out."""
        found = {each.name: each for each in self._read() if isinstance(each, Skill)}
        return dict(sorted(found.items()))

    def problems(self) -> list[str]:
        return [each for each in self._read() if isinstance(each, str)]

    def get(self, name: str) -> Skill:
        skills = self.all()
        if name not in skills:
            raise InputError(
                f"There is no skill {name!r}. There are: {', '.join(skills) or 'none'}."
            )
        return skills[name]

    def listing(self) -> str:
        """For the prompt. With many skills, each description gets less room."""
        skills = self.all().values()
        room = LISTING_CHARS // max(len(skills), 1)
        lines = [as_one_line(f"- {each.name}: {each.description[:room]}") for each in skills]
        return "\n".join([_HEADING, *lines]) if lines else ""

    def save(self, name: str, description: str, body: str) -> Skill:
        """Write a skill of the owner's, in place of any by that name."""
        folder = self.folder / checked_file_name(name, "skill")
        if not description.strip():
            raise InputError("A skill needs a description.")
        stated = json.dumps(" ".join(description.split()), ensure_ascii=False)
        folder.mkdir(parents=True, exist_ok=True)
        head = f"---\nname: {folder.name}\ndescription: {stated}\n---"
        write_private(folder / FILE_NAME, f"{head}\n\n{body.strip()}\n")
        return Skill.read(folder)

    def add(self, path: StrPath) -> Skill:
        """Copy a skill's folder in."""
        source = user_path(path).resolve()
        source = source.parent if source.name == FILE_NAME else source
        target = self.folder / checked_file_name(Skill.read(source).declared_name, "skill")
        if target.exists():
            raise InputError(f"There is already a skill {target.name!r}. Remove it first.")
        if self.folder.resolve().is_relative_to(source):
            raise InputError(f"{source} holds the home folder. Give the skill a folder of its own.")
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=self.folder) as scratch:
            draft, hidden = Path(scratch, "skill"), shutil.ignore_patterns(".*")
            shutil.copytree(source, draft, symlinks=True, ignore=hidden)
            Skill.read(draft)
            draft.rename(target)
        return Skill.read(target)

    def remove(self, name: str) -> None:
        if not (found := [path for path in self.folder.glob("[!.]*") if path.name == name]):
            raise InputError(f"You have no skill {name!r} of your own.")
        if found[0].is_dir() and not found[0].is_symlink():
            shutil.rmtree(found[0])
        else:
            found[0].unlink()

    def _read(self) -> Iterator[Skill | str]:
        for folder in (*_BUILT_IN.glob("[!._]*"), *self.folder.glob("[!.]*")):
            try:
                state = (folder / FILE_NAME).stat()
            except OSError:
                yield f"{folder}: is not a folder with a {FILE_NAME}."
            else:
                yield _skill_or_problem(folder, state.st_mtime_ns, state.st_size)


@lru_cache(maxsize=1024)
def _skill_or_problem(folder: Path, *_version: int) -> Skill | str:
    try:
        return Skill.read(folder)
    except InputError as error:
        return str(error)
