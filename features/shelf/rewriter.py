"""Rewrites a repository as if some files had never been in it, and deletes their objects."""

import re
import shutil
import stat
from collections.abc import Collection
from pathlib import Path

from dulwich.gc import garbage_collect
from dulwich.objects import S_ISGITLINK, Blob, Commit, ObjectID, ShaFile, Tag, Tree
from dulwich.repo import Repo

from . import catalogue, repository

_MIRRORS = (b"refs/remotes/", b"refs/original/")  # Of the old history.
_NEUTRAL = b"Change the shelf\n\nThis message was erased.\n"
# Each of these can hold a message or a file's name, or point to an object that is gone.
_TRACES = (
    "logs", "rr-cache", "lost-found", "shallow", "*_HEAD", "*MSG", "AUTO_MERGE", "sharedindex.*",
    "objects/info/commit-graph*", "objects/info/packs", "objects/pack/multi-pack-index*",
    "objects/pack/*.bitmap", "objects/pack/*.rev", "objects/pack/*.keep", "objects/pack/*.mtimes",
    "objects/**/tmp_*",
)  # fmt: skip


def unlinked(data: bytes, paths: Collection[str]) -> bytes:
    """The file without its links to these erased episodes, which would give titles away."""
    for path in paths:
        name = repository.bytes_of(catalogue.url_of(path).rpartition("/")[2])
        if name in data:
            link = rb"!?\[[^\[\]]*\]\((?:[^()\s]*/)?%b(?:#[^()\s]*)?\)" % re.escape(name)
            data = re.sub(link, b"(an erased episode)", data)
    return data


class Rewriter:
    """One rewrite. `objects` are blobs to leave out anywhere, and commits and tags to silence."""

    def __init__(self, repo: Repo, paths: Collection[str], objects: Collection[str]) -> None:
        self._repo, self._store, self._paths = repo, repo.object_store, paths
        self._objects = {each.encode() for each in objects}
        self._blobs: dict[ObjectID, ObjectID] = {}
        self._trees: dict[tuple[str, ObjectID], tuple[ObjectID, frozenset[object]]] = {}
        self._commits: dict[ObjectID, ObjectID] = {}

    def run(self) -> None:
        refs, symbolic = self._repo.refs, self._repo.refs.get_symrefs()
        for name in list(refs.allkeys()):
            if name.startswith(_MIRRORS):
                refs.remove_if_equals(name, None)
            elif name not in symbolic:
                refs[name] = self._rewritten(refs[name])
        repository.reset_index(self._repo)
        for pattern in _TRACES:
            for path in list(Path(self._repo.controldir()).glob(pattern)):
                path.chmod(0o700)
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()
        garbage_collect(self._repo, grace_period=None)

    def _rewritten(self, object_id: ObjectID) -> ObjectID:
        found = self._store[object_id]
        if isinstance(found, Commit):
            return self._history(object_id)
        if isinstance(found, Tree):
            return self._tree("", object_id)[0]
        if not isinstance(found, Tag):
            return self._add(Blob()) if object_id in self._objects else object_id
        found.object = (found.object[0], self._rewritten(found.object[1]))
        found.signature = None
        if object_id in self._objects:
            found.message = _NEUTRAL
        return self._add(found)

    def _history(self, tip: ObjectID) -> ObjectID:
        """Rewrite a commit and its ancestors, without recursion: a history may be of any length."""
        waiting = [tip]
        while waiting:
            old = self._commit(waiting[-1])
            parents = [each for each in old.parents if each in self._store]  # A shallow clone.
            if ahead := [each for each in parents if each not in self._commits]:
                waiting += ahead
            else:
                self._commits[waiting.pop()] = self._replacement(old, parents)
        return self._commits[tip]

    def _replacement(self, old: Commit, parents: list[ObjectID]) -> ObjectID:
        tree, dropped = self._tree("", old.tree)
        before = [self._tree("", self._commit(each).tree) for each in parents]
        if len(parents) == 1 and tree == before[0][0]:
            return self._commits[parents[0]]
        # The message of a commit that touched an erased file may well tell of it.
        touched = dropped != (before[0][1] if before else frozenset())
        new = Commit()
        for field in ("author", "committer", "author_time", "commit_time"):
            setattr(new, field, getattr(old, field))
        new.author_timezone, new.commit_timezone = old.author_timezone, old.commit_timezone
        new.message = _NEUTRAL if touched or old.id in self._objects else old.message
        new.tree, new.parents = tree, list(dict.fromkeys(self._commits[each] for each in parents))
        return self._add(new)

    def _tree(self, folder: str, tree_id: ObjectID) -> tuple[ObjectID, frozenset[object]]:
        """The new tree, and what was erased from it. Generated pages go too: they quote all."""
        if (folder, tree_id) not in self._trees:
            old, new, dropped = self._store[tree_id], Tree(), set[object]()
            children = old.items() if isinstance(old, Tree) else []
            for name, mode, object_id in children:
                path = folder + repository.text_of(name)
                if stat.S_ISDIR(mode):
                    object_id, below = self._tree(f"{path}/", object_id)
                    dropped |= below
                    if object_id != Tree().id:
                        new.add(name, mode, object_id)
                elif path in self._paths or object_id in self._objects:
                    dropped.add((path, object_id))
                elif not catalogue.is_generated(path):
                    new.add(name, mode, object_id if S_ISGITLINK(mode) else self._blob(object_id))
            self._trees[folder, tree_id] = self._add(new), frozenset(dropped)
        return self._trees[folder, tree_id]

    def _blob(self, blob_id: ObjectID) -> ObjectID:
        if blob_id not in self._blobs:
            data = unlinked(self._store[blob_id].as_raw_string(), self._paths)
            self._blobs[blob_id] = self._add(Blob.from_string(data))
        return self._blobs[blob_id]

    def _commit(self, commit_id: ObjectID) -> Commit:
        found = self._store[commit_id]
        assert isinstance(found, Commit)
        return found

    def _add(self, new: ShaFile) -> ObjectID:
        if new.id not in self._store:
            self._store.add_object(new)
        return new.id
