"""Finds the skills in a folder or a git repository, to be shown and then installed as shown."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from urllib.parse import unquote

from ...config.errors import InputError, one_line
from ...config.limits import checked_file_name
from ...config.paths import user_path
from ...config.wording import visible
from .skills import FILE_NAME, Skill, Skills

MOST_FILES, MOST_BYTES = 500, 20_000_000
CLONE_SECONDS = 120

_DEEPEST = 5
_GIT_ADDRESS = re.compile(r"(https?|ssh|git|file)://|\w[\w.-]*@\w[\w.-]*:")
# A forge's page for a folder or a file, as it is copied from the browser.
_FORGE_PAGE = re.compile(r"(https?://[^/]+/[^/]+/.+?)(?:/-)?/(?:tree|blob)/([^/]+)/?([^?#]*)")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


@dataclass(frozen=True)
class SkillOffer:
    """A skill that is not installed, with the bytes of all its files."""

    name: str
    description: str
    files: dict[str, bytes]

    @property
    def digest(self) -> str:
        """It differs if the name, a path or a byte does."""
        parts = [(path, sha256(data).hexdigest()) for path, data in self.files.items()]
        return sha256(ascii((self.name, parts)).encode()).hexdigest()[:32]

    def shown(self) -> dict[str, str]:
        """Each file's whole text, with invisible characters spelt out."""
        return {visible(path): _as_text(data) for path, data in self.files.items()}

    def install(self, skills: Skills) -> Skill:
        target = skills.folder / self.name
        if target.exists():
            raise InputError(f"There is already a skill {self.name!r}. Remove it first.")
        skills.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=skills.folder) as scratch:
            draft = Path(scratch, "skill")
            for path, data in self.files.items():
                (draft / path).parent.mkdir(parents=True, exist_ok=True)
                (draft / path).write_bytes(data)
            Skill.read(draft)
            draft.rename(target)
        return Skill.read(target)


def is_git_address(source: str) -> bool:
    return bool(_GIT_ADDRESS.match(source.strip()))


def find_skills(source: str, name: str = "") -> list[SkillOffer]:
    """The skills in a folder or at a git address, or the one of that name. Nothing of them runs."""
    if not (source := source.strip()):
        raise InputError("Give a folder or a git address.")
    if not is_git_address(source):
        return _offers(user_path(source).resolve(), name, source)
    page = _FORGE_PAGE.match(source)
    url, branch, inside = page.groups() if page else (source, "", "")
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch).resolve() / Path(url.rstrip("/")).name.removesuffix(".git").strip(".")
        _clone(url, unquote(branch), clone)
        if not (folder := (clone / unquote(inside)).resolve()).is_relative_to(clone):
            raise InputError(f"{inside} leads out of the repository.")
        try:
            return _offers(folder, name, _CREDENTIALS.sub("", source))
        except InputError as error:
            raise InputError(str(error).replace(f"{clone}{os.sep}", "")) from None


def _clone(url: str, branch: str, target: Path, *, shallow: bool = True) -> None:
    command = ["git", "clone", "--quiet", "--template=", "--config=core.autocrlf=false"]
    if shallow:
        command.append("--depth=1")
    if branch:
        command.append(f"--branch={branch}")
    shown = _CREDENTIALS.sub("", url)
    try:
        done = subprocess.run(
            [*command, "--", url, str(target)],
            env={
                **os.environ,
                "GIT_TERMINAL_PROMPT": "0",
                "GIT_LFS_SKIP_SMUDGE": "1",
                "LC_ALL": "C",
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=CLONE_SECONDS,
            start_new_session=True,  # Without a terminal, ssh cannot wait for a password.
        )
    except FileNotFoundError:
        raise InputError("Git is not installed. Install it, or give a folder.") from None
    except subprocess.TimeoutExpired:
        raise InputError(f"{shown} was not fetched within {CLONE_SECONDS} seconds.") from None
    if done.returncode and shallow and "shallow" in done.stderr:  # A plain web server.
        _clone(url, branch, target, shallow=False)
    elif done.returncode:
        why = one_line(_CREDENTIALS.sub("", done.stderr)).removeprefix("fatal: ").rstrip(".")
        raise InputError(f"{shown} could not be fetched: {why}.")


def _offers(root: Path, name: str, source: str) -> list[SkillOffer]:
    root = root.parent if root.name == FILE_NAME else root
    offers, problems = [], []
    for folder in _skill_folders(root, _DEEPEST):
        try:
            skill = Skill.read(folder)
            declared = checked_file_name(skill.declared_name, "skill")
            if name in ("", declared):
                offers.append(SkillOffer(declared, visible(skill.description), _files_of(folder)))
        except InputError as error:
            problems.append(error)
    if not offers and problems:
        raise problems[0]
    if not offers:
        wanted = f"skill named {name!r}" if name else f"folder with a {FILE_NAME}"
        raise InputError(f"{source} has no {wanted}.")
    return offers


def _entries(folder: Path) -> list[Path]:
    """What a folder holds, but for links, which could lead to any file of the owner's."""
    return sorted(each for each in folder.glob("*") if not each.is_symlink())


def _skill_folders(folder: Path, depth: int) -> Iterator[Path]:
    entries = _entries(folder)
    if folder / FILE_NAME in entries:
        yield folder
    elif depth:
        for each in entries:
            if each.is_dir() and each.name not in (".git", ".venv", "node_modules"):
                yield from _skill_folders(each, depth - 1)


def _paths_in(folder: Path) -> Iterator[Path]:
    for each in _entries(folder):
        if each.name.startswith("."):
            continue
        if each.is_dir():
            yield from _paths_in(each)
        elif each.is_file():
            yield each


def _files_of(folder: Path) -> dict[str, bytes]:
    files, size = {FILE_NAME: b""}, 0  # It is shown first.
    try:
        for path in _paths_in(folder):
            if (size := size + path.stat().st_size) > MOST_BYTES or len(files) > MOST_FILES:
                limit = f"{MOST_FILES} files or {MOST_BYTES // 1_000_000} MB"
                raise InputError(f"{folder}: holds over {limit}. Give the skill its own folder.")
            files[path.relative_to(folder).as_posix()] = path.read_bytes()
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}.") from None
    return files


def _as_text(data: bytes) -> str:
    try:
        return visible(data.decode("utf-8-sig").replace("\r\n", "\n"))
    except UnicodeDecodeError:
        return f"({len(data):,} bytes that are not text. The agent cannot read them.)"
