"""One skill: a folder with a SKILL.md, and any files that it refers to."""

import json
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ...config.errors import InputError
from ...config.limits import storable

FILE_NAME = "SKILL.md"
FILE_BYTES = 200_000
DESCRIPTION_CHARS = 1_024

_LISTED_FILES = 50
_HEAD = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)", re.DOTALL)
_PLAIN_FIELD = re.compile(r"^(\w[\w-]*):[ \t]*([^\s\"'>|].*(?:\n[ \t]+\S.*)*)", re.MULTILINE)


@dataclass(frozen=True)
class Skill:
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
        return self.body + f"\n\nThe skill's other files: {', '.join(others)}" * bool(others)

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
