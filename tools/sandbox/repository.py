"""The workspace's git history. Git runs in the sandbox, since hooks and config are the agent's."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from ...config.errors import InputError, one_line
from .backend import SandboxError
from .process import CommandResult
from .sandbox import Sandbox

SHOWN_BYTES = 500_000
HISTORY = 50

_SECONDS = 60
_ERROR_CHARS = 1_000
_NOT_FOUND = 99
PLAIN_DIFF = "--no-color --no-ext-diff --no-textconv"
_PREPARE = f"""
command -v git >/dev/null || exit {_NOT_FOUND}
set -e
if [ ! -e .git ]; then
    git init -q && git symbolic-ref HEAD refs/heads/main
    mkdir -p .git/info && printf '%s\\n' __pycache__ node_modules .venv >> .git/info/exclude
fi
git() {{ command git -c core.quotepath=off "$@"; }}
"""
# On a copy of the index, so that looking changes nothing that the agent has staged.
_UNCOMMITTED = f"""
scratch=$(mktemp -d); trap 'rm -rf "$scratch"' EXIT
export GIT_INDEX_FILE=$scratch/index
[ ! -e .git/index ] || cp -p .git/index "$GIT_INDEX_FILE"
git add --all --intent-to-add
git diff {PLAIN_DIFF} "$(git rev-parse -q --verify HEAD || git hash-object -t tree /dev/null)" --
"""
_LOG = f"""
git rev-parse -q --verify HEAD >/dev/null || exit 0
git log -{HISTORY} --all --date-order --no-color --format=%h%x09%at%x09%an%x09%s
"""
_COMMIT = """
git add --all
if git diff --cached --quiet; then echo "There is nothing to commit." >&2; exit 1; fi
git commit -q --author "Owner <owner@localhost>" -m "$1"
"""


@dataclass(frozen=True)
class Commit:
    id: str
    time: datetime
    author: str
    subject: str


class Repository:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    async def diff(self) -> str:
        """All that has changed since the last commit, new files included."""
        return _shown(await self.run(_UNCOMMITTED))

    async def commit(self, message: str) -> None:
        """Commit everything, as the owner."""
        if not message.strip():
            raise InputError("Say what the commit changes.")
        await self.run(_COMMIT, message)

    async def history(self) -> list[Commit]:
        log = (await self.run(_LOG)).output.decode(errors="replace")
        return [
            Commit(name, datetime.fromtimestamp(int(time), UTC), author, subject)
            for name, time, author, subject in re.findall(
                r"^(\w+)\t(\d{1,10})\t(.*?)\t(.*)$", log, re.M
            )
        ]

    async def show(self, commit: str) -> str:
        return _shown(await self.run(f'git show {PLAIN_DIFF} "$1" --', _checked(commit)))

    async def archive(self, branch: str, *paths: str) -> bytes:
        """These paths as they are on a branch, as a tar file."""
        result = await self.run('git archive --format=tar "$@"', _checked(branch), *paths)
        if result.stopped:
            raise InputError(f"A change may have {SHOWN_BYTES:,} bytes.")
        return result.output

    async def run(self, script: str, *arguments: str) -> CommandResult:
        """Run a shell script in the workspace. What it writes as errors is raised if it fails."""
        process = await self._sandbox.process()
        argv = ["sh", "-c", _PREPARE + script, "git", *arguments]
        result = await process.run(argv, seconds=_SECONDS, limit=SHOWN_BYTES)
        if result.code == _NOT_FOUND:
            advice = self._sandbox.backend.how_to_install("git")
            raise SandboxError(f"The sandbox has no git. {advice}")
        if not result.ok and result.stopped != "output":
            said = result.errors.decode(errors="replace") or result.ending
            raise SandboxError(one_line(said, _ERROR_CHARS))
        return result


def _checked(name: str) -> str:
    if not re.fullmatch(r"\w[\w./-]{0,80}", name):
        raise InputError(f"{name!r} does not name a branch or a commit.")
    return name


def _shown(result: CommandResult) -> str:
    text = result.output.decode(errors="replace")
    return text if result.ok else f"{text}\n[The rest is left out.]"
