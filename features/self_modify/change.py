"""A proposed change, read from a branch. From then on the branch has no say in it."""

import io
import json
import re
import tarfile
import tokenize
import tomllib
import unicodedata
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from ...config.errors import InputError, one_line
from ...tools.sandbox.tools import diff_of

MANIFEST = "change.toml"
FOLDER = "plugins"

_MODULE = re.compile(r"plugins/([a-z][a-z0-9_]{0,60}\.(?:py|md))")


class Version(BaseModel):
    """Some of the plugins' files and of the settings. None stands for one that is absent."""

    files: dict[str, str | None]
    settings: dict[str, str | None]


class Change(BaseModel):
    """A branch's plug-in files and settings, before and after, and how its trial went."""

    id: int = 0
    branch: str
    before: Version
    after: Version
    passed: bool = False
    report: str = ""
    status: Literal["proposed", "installed", "rejected", "reverted"] = "proposed"

    @property
    def diff(self) -> str:
        """The diff of what would be installed. Git's own answer is the agent's to fake."""
        diffs = [diff_of("config.toml", _as_toml(self.before), _as_toml(self.after))]
        diffs += [
            diff_of(f"{FOLDER}/{name}", self.before.files[name] or "", text or "")
            for name, text in self.after.files.items()
        ]
        return "".join(diffs)


class _Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    topology: str | None = None
    nodes: dict[str, str] = {}


def version_in(archive: bytes) -> Version:
    texts = {}
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
            for member in (each for each in tar if not each.isdir()):
                is_wanted = member.name == MANIFEST or _MODULE.fullmatch(member.name)
                if not (is_wanted and member.isreg() and member.size <= len(archive)):
                    raise InputError(
                        f"{FOLDER}/ may hold only files like my_nodes.py or prompt.md."
                    )
                content = tar.extractfile(member)
                texts[member.name] = _legible(member.name, content.read() if content else b"")
        manifest = _Manifest.model_validate(tomllib.loads(texts.pop(MANIFEST, "")))
    except tarfile.TarError:
        raise InputError("The branch could not be read.") from None
    except (tomllib.TOMLDecodeError, ValidationError) as error:
        raise InputError(f"{MANIFEST} takes `topology` and [nodes]: {one_line(error)}") from None
    if not all(name.isidentifier() and name.isascii() for name in manifest.nodes):
        raise InputError("A node's name has only letters, digits and _.")
    settings: dict[str, str | None] = {f"nodes.{k}": path for k, path in manifest.nodes.items()}
    if manifest.topology:
        settings["topology"] = manifest.topology
    files = {name.removeprefix(f"{FOLDER}/"): text for name, text in texts.items()}
    return Version(files=files, settings=settings)


def _legible(name: str, data: bytes) -> str:
    """The text, if Python will read it just as the owner does in the diff."""
    try:
        text = data.decode("utf-8-sig").replace("\r\n", "\n")
        encoding, _ = tokenize.detect_encoding(io.BytesIO(text.encode()).readline)
    except (UnicodeDecodeError, SyntaxError):
        encoding = text = ""
    if encoding != "utf-8":
        raise InputError(f"{name} must be UTF-8 text.")
    for character in set(text) - {"\n", "\t"}:
        if unicodedata.category(character) in ("Cc", "Cf", "Zl", "Zp"):
            raise InputError(f"{name} holds the unseen character U+{ord(character):04X}.")
    return text


def _as_toml(version: Version) -> str:
    given = ((key, value) for key, value in version.settings.items() if value is not None)
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in given)
