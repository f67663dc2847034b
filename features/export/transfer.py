"""Export and backup. Restoring an export is an import."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock
from pydantic import SecretStr

from ...agent.forks import fork_names
from ...agent.inspection import uploads_of
from ...config.errors import InputError, StorageError, one_line
from ...config.loading import read_file, validate
from ...config.paths import StrPath, user_path
from ...memory.index.indexer import Progress, no_progress
from ..feature import Feature
from .archive.writing import Export, ExportReport

if TYPE_CHECKING:
    from ...agent.core import Core


class Transfer(Feature):
    def export(self, folder: StrPath, progress: Progress = no_progress) -> ExportReport:
        """Write everything but the settings into a new or empty folder, forked agents included."""
        home = self.core.home
        with self._filling(folder) as target:
            names, secrets = [] if home.parent else fork_names(home), _secrets_of(self.core)
            for name in names:
                with closing(type(self.core)(home.fork(name))) as fork:
                    secrets |= _secrets_of(fork)
                    _export(fork, target / "agents" / name, secrets, progress)
            report = _export(self.core, target, secrets, progress)
        report.agents = names
        return report

    def backup(self, folder: StrPath) -> Path:
        """Copy the home, with its settings and keys, into a new or empty folder."""
        from .feature import copy_home

        with self._filling(folder) as target:
            copy_home(self.core.home, target)
        return target

    @contextmanager
    def _filling(self, folder: StrPath) -> Iterator[Path]:
        """A folder that only the owner can read, which is removed again if the block fails."""
        target, home = user_path(folder).absolute(), self.core.home.parent or self.core.home
        resolved = target.resolve()
        if (
            resolved.is_relative_to(home.root.resolve())
            and uploads_of(home).resolve() not in resolved.parents
        ):
            raise InputError(f"{target} is inside the home folder. Choose a place outside it.")
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"{target} is not an empty folder. Name a new one.")
        try:
            target.mkdir(mode=0o700, parents=True, exist_ok=True)
            target.chmod(0o700)
            yield target
        except BaseException as error:
            shutil.rmtree(target, ignore_errors=True)
            if isinstance(error, OSError):
                raise StorageError(f"{target} could not be written: {one_line(error)}.") from error
            raise


def _export(core: "Core", folder: Path, secrets: set[str], progress: Progress) -> ExportReport:
    memory = core.memory
    memory.personalities.all()  # Keeps any edit of the owner's as a version.
    memory.upkeep.wait()
    memory.upkeep.find_entities(progress)
    with FileLock(core.home.root / "erasing.lock"):
        return Export(folder, secrets).write(memory.record, core.home, progress)


def _secrets_of(core: "Core") -> set[str]:
    """Without those too plain to be looked for in a text, such as a local server's `ollama`."""
    first = core.home.parent or core.home
    # The environment may have set aside a key that the file still has.
    in_file = {key: each for key, each in read_file(first.config).items() if key != "fork_agent"}
    both = [core.settings.model_dump(), validate(in_file, str(first.config)).model_dump()]
    values = [*_secret_values(both), os.environ.get("OPENAI_API_KEY", "")]
    if (token := first.root / "web-token").exists():
        values.append(token.read_text(encoding="utf-8").strip())
    return {
        each
        for value in values
        for each in (value, value.removeprefix("Bearer "))
        if len(each) >= (12 if each.isalpha() else 8) and not each.startswith(("/", "~", "."))
    }


def _secret_values(value: Any) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _secret_values(each)
