"""The skills that an agent has: the built-in ones, and over them the owner's."""

import json
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

from ...config.errors import InputError
from ...config.limits import checked_file_name, storable
from ...config.paths import write_private
from ...memory.quoting import as_one_line

FILE_NAME = "SKILL.md"
FILE_BYTES = 200_000
DESCRIPTION_CHARS = 1_024
LISTING_CHARS = 12_000

_BUILT_IN = Path(__file__).with_name("built_in")
_HEADING = "# Skills\nWhen a task fits one of these, read it first with skill_load."
_LISTED_FILES = 50
_HEAD = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)", re.DOTALL)
_PLAIN_FIELD = re.compile(r"^(\w[\w-]*):[ \t]*([^\s\"'>|].*(?:\n[ \t]+\S.*)*)", re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    """A folder with a SKILL.md, and any files that it refers to."""

    name: str
    description: str
    body: str
    folder: Path
    declared_name: str
    """What its SKILL.md calls it. It goes by its folder's name."""

    @classmethod
    def read(cls, folder: Path) -> "Skill":
        import yaml

        path = folder / FILE_NAME
        source = _text_of(path)
        if not (head := _HEAD.match(source)):
            raise InputError(f"{path}: must start with a description between two lines of ---.")
        # People write "Use when: …" unquoted, which strict YAML refuses.
        quoted = _PLAIN_FIELD.sub(
            lambda m: f"{m[1]}: {json.dumps(m[2], ensure_ascii=False)}", head[1]
        )
        try:
            fields = yaml.load(quoted, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError):
            raise InputError(f"{path}: what is between the lines of --- is not YAML.") from None
        description = fields.get("description") if isinstance(fields, dict) else None
        if not (isinstance(description, str) and description.strip()):
            raise InputError(f"{path}: has no description.")
        name = fields.get("name")
        return cls(
            folder.name,
            " ".join(description.split())[:DESCRIPTION_CHARS],
            source[head.end() :].strip(),
            folder,
            name.strip() if isinstance(name, str) and name else folder.name,
        )

    def instructions(self) -> str:
        found = (path.relative_to(self.folder) for path in self.folder.rglob("*") if path.is_file())
        shown = (p.as_posix() for p in found if not any(part[0] == "." for part in p.parts))
        others = sorted(islice((name for name in shown if name != FILE_NAME), _LISTED_FILES))
        if not others:
            return self.body
        return f"{self.body}\n\nThe skill's other files: {', '.join(others)}"

    def file(self, name: str) -> str:
        path = (self.folder / name.replace("\0", "")).resolve()
        if not (path.is_relative_to(self.folder.resolve()) and path.is_file()):
            raise InputError(f"The skill {self.name} has no file {name!r}.")
        return _text_of(path)


def _text_of(path: Path) -> str:
    try:
        if path.stat().st_size > FILE_BYTES:
            raise InputError(f"{path}: is larger than {FILE_BYTES // 1000} kB.")
        # Text copied from a web page has no-break spaces, which are no spaces to YAML or a shell.
        return storable(path.read_text(encoding="utf-8-sig")).replace("\xa0", " ")
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


class Skills:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._cached = lru_cache(maxsize=1024)(_skill_or_problem)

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
                yield self._cached(folder, state.st_mtime_ns, state.st_size)


def _skill_or_problem(folder: Path, *_version: int) -> Skill | str:
    try:
        return Skill.read(folder)
    except InputError as error:
        return str(error)
