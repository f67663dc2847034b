"""A shelf's git repository, through dulwich, so that git need not be installed."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from dulwich.index import Index, commit_tree, index_entry_from_tree_entry
from dulwich.object_store import iter_tree_contents
from dulwich.objects import Blob, Commit, ObjectID
from dulwich.refs import HEADREF
from dulwich.repo import Repo

from ...config.errors import EverthreadError, StorageError, one_line

_AUTHOR = b"Everthread <everthread@localhost>"
_FILE = 0o100644
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")

Tracked = dict[str, tuple[int, ObjectID]]
"""Each file's mode and blob, by its path."""


@contextmanager
def opened(folder: Path) -> Iterator[Repo]:
    """The folder's repository, made if there is none."""
    try:
        with _open(folder) as repo:
            yield repo
    except EverthreadError:
        raise
    except Exception as error:
        raise unusable(folder, error) from error


def unusable(folder: Path, error: Exception) -> StorageError:
    """Our error for any of dulwich's, which have no common base."""
    cause = f"{type(error).__name__}: {one_line(error, 100)}"
    return StorageError(f"{folder}: its git repository cannot be used ({cause}). Run `git fsck`.")


def is_busy(repo: Repo) -> bool:
    """Whether the owner is in the middle of a merge or the like, or is looking at the past."""
    under_way = any(Path(repo.controldir(), name).exists() for name in _UNDER_WAY)
    return under_way or HEADREF not in repo.refs.get_symrefs()


def require_idle(repo: Repo) -> None:
    if is_busy(repo):
        raise StorageError(f"{repo.path}: git is merging, or is on no branch. Finish that first.")


def remotes(repo: Repo) -> list[str]:
    named = (section for section in repo.get_config().sections() if section[0] == b"remote")
    return [section[1].decode(errors="replace") for section in named if section[1:]]


def tracked(repo: Repo) -> Tracked:
    head = repo.refs.follow(HEADREF)[1]
    tip = repo[head] if head else None
    found = iter_tree_contents(repo.object_store, tip.tree if isinstance(tip, Commit) else None)
    return {text_of(each.path): (each.mode, each.sha) for each in found}


def commit(repo: Repo, before: Tracked, changes: Mapping[str, bytes | None], message: str) -> None:
    """Commit these contents, None for a deletion, and nothing else that happens to be staged."""
    after, staged = dict(before), Index(repo.index_path())
    for path, data in changes.items():
        if data is None:
            del after[path]
            if bytes_of(path) in staged:
                del staged[bytes_of(path)]
        else:
            repo.object_store.add_object(blob := Blob.from_string(data))
            after[path] = (before.get(path, (_FILE,))[0], blob.id)
            staged[bytes_of(path)] = index_entry_from_tree_entry(*after[path], len(data))
    new, head = Commit(), repo.refs.follow(HEADREF)[1]
    listed = ((bytes_of(path), blob, mode) for path, (mode, blob) in after.items())
    new.tree = commit_tree(repo.object_store, listed)
    new.parents = [head] if head else []
    new.author = new.committer = _AUTHOR
    new.author_time = new.commit_time = int(time.time())
    new.author_timezone = new.commit_timezone = 0
    new.message = bytes_of(f"{message}\n")
    repo.object_store.add_object(new)
    staged.write()
    if not repo.refs.set_if_equals(HEADREF, head, new.id):
        raise StorageError(f"{repo.path}: another program was committing. Try again.")


def reset_index(repo: Repo) -> None:
    """Unstage everything. The working files stay as they are."""
    staged = Index(repo.index_path(), read=False)
    for path, (mode, blob) in tracked(repo).items():
        staged[bytes_of(path)] = index_entry_from_tree_entry(mode, blob)
    staged.write()


def text_of(path: bytes) -> str:
    return path.decode("utf-8", "surrogateescape")


def bytes_of(path: str) -> bytes:
    return path.encode("utf-8", "surrogateescape")


def _open(folder: Path) -> Repo:
    control = folder / ".git"
    is_configured = (control / "config").exists() or control.is_file()
    # A restored repository has neither its settings nor its empty folders.
    if control.is_dir():
        for each in ("objects/pack", "refs/heads", "refs/tags"):
            (control / each).mkdir(parents=True, exist_ok=True)
    repo = Repo(folder) if control.exists() else Repo.init(folder, default_branch=b"main")
    if not is_configured:
        config = repo.get_config()
        config.set(b"core", b"autocrlf", b"false")
        config.set(b"receive", b"denyCurrentBranch", b"updateInstead")  # So that a clone can push.
        config.write_to_path()
    return repo
