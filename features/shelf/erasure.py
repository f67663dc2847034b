"""The shelf's share of `forget`: working files, and every object in git."""

import json
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from ...memory.erasure.erasing import Intent
from ...memory.erasure.plans import Preview, preview_of
from ...memory.erasure.reach import Seeds
from ...memory.index.terms import terms_of
from ...memory.secrets import find_secrets
from . import catalogue, entries
from .entries import ShelfEntry
from .folder import blob_id, shelf_names
from .syncer import Syncer

_KEY = "shelf"


def preview(syncer: Syncer, plan: Preview, entities: Collection[str]) -> None:
    """Add what only the files hold: old versions, commit messages and unredacted secrets.

    The entity graph does not read episodes, so they are searched for the entities' names.
    """
    from . import repository

    matcher = plan.reach.matcher
    with syncer.holding():
        if matcher:
            syncer.sync()
        with syncer.record.read() as db:
            known = entries.load(db)
        naming = (entry for entry in known if entities and _names(entry.body, entities))
        _add(syncer, plan, list(naming))
        if matcher:
            for name in shelf_names(syncer.root):
                _add_matches(syncer, plan, name, known)
        for name in _affected(syncer, known, {int(hit.id) for hit in plan.items}, plan.copies):
            with repository.opened(syncer.root / name) as repo:
                repository.require_idle(repo)
                plan.notes.extend(
                    f"The remote {remote} of the shelf {name} keeps its copy, and a pull would "
                    f'bring it back. Replace it: git -C "{repo.path}" push --force {remote} HEAD'
                    for remote in repository.remotes(repo)
                )


def erase(syncer: Syncer, intent: Intent) -> None:
    from . import repository
    from .rewriter import Rewriter, unlinked

    erased = set(intent.items)
    with syncer.holding():
        with syncer.record.read() as db:
            known = entries.load(db)
        for name in _affected(syncer, known, erased, intent.copies):
            folder, own = syncer.folder(name), [e for e in known if e.shelf == name]
            doomed = [entry for entry in own if entry.id in erased]
            # A path that an episode has left may be another's by now.
            paths = {path for entry in doomed for path in (entry.path, *entry.former_paths)}
            paths -= {entry.path for entry in own if entry.id not in erased}
            paths = {path for path in paths if not path.endswith("/")}
            objects = {key.rpartition(":")[2] for key in intent.copies if _shelf_in(key) == name}
            objects.update(entry.blob for entry in doomed)
            for path, data in _working_files(folder.path):
                if path in paths or blob_id(data) in objects or catalogue.is_generated(path):
                    folder.write(path, None)
                elif (clean := unlinked(data, paths)) != data:
                    folder.write(path, clean)
            with repository.opened(folder.path) as repo:
                Rewriter(repo, paths, objects).run()
            syncer.mirror(syncer.folder(name), own)  # So that the record loses the links too.


def _add_matches(syncer: Syncer, plan: Preview, name: str, known: list[ShelfEntry]) -> None:
    from dulwich.objects import Blob, Commit, Tag, Tree

    from . import repository

    def holds(data: bytes) -> bool:
        return plan.reach.matcher.is_in(data.decode(json.detect_encoding(data), "ignore"))

    found: dict[str, str] = {}
    files = dict(_working_files(syncer.root / name))
    with repository.opened(syncer.root / name) as repo:
        for object_id in set(repo.object_store):
            each = repo.object_store[object_id]
            if isinstance(each, Blob) and holds(each.data):
                found[object_id.decode()] = "an old version of a file"
            elif isinstance(each, Commit | Tag) and holds(each.message or b""):
                found[object_id.decode()] = "a commit's message"
            elif isinstance(each, Tree):
                named = (e for e in each.items() if e.mode & 0o100000 and holds(e.path))
                found |= {e.sha.decode(): "a file's name" for e in named if _is_episode(e.path)}
    matching = {path for path, data in files.items() if holds(data) or blob_id(data) in found}
    found |= {blob_id(files[path]): path for path in matching}
    found.pop(blob_id(catalogue.readme().encode()), None)
    episodes = [each for each in known if each.shelf == name and each.path in matching]
    _add(syncer, plan, episodes)
    for each in episodes:  # Its file goes with it, and stays if the owner unticks it.
        found.pop(blob_id(files[each.path]), None)
    for object_id, what in found.items():
        shown = "a file" if find_secrets(what) else what
        plan.copies[f"{_KEY}:{name}:{object_id}"] = f"shelf {name}  {object_id[:7]}  {shown}"


def _add(syncer: Syncer, plan: Preview, found: list[ShelfEntry]) -> None:
    planned = {hit.id for hit in plan.items}
    if more := {entry.id for entry in found if str(entry.id) not in planned}:
        with syncer.record.read() as db:
            reached = preview_of(syncer.record, db, Seeds(more), syncer.zone)
        plan.items.extend(hit for hit in reached.items if hit.id not in planned)
        going = {hit.id for hit in plan.items}
        plan.blanks[:] = [each for each in plan.blanks if each.item.id not in going]


def _names(text: str, names: Collection[str]) -> bool:
    said = f" {' '.join(terms_of(text))} "
    return any(f" {' '.join(terms_of(name))} " in said for name in names if terms_of(name))


def _is_episode(name: bytes) -> bool:
    """Whether it is none of the names that every shelf has."""
    path = name.decode(errors="replace")
    return not any(map(catalogue.is_generated, (path, f"{catalogue.MONTHS}/{path}")))


def _affected(
    syncer: Syncer, known: list[ShelfEntry], erased: Collection[int], copies: Collection[str]
) -> list[str]:
    named = {entry.shelf for entry in known if entry.id in erased and not entry.path.endswith("/")}
    named.update(map(_shelf_in, copies))
    return [name for name in shelf_names(syncer.root) if name in named]


def _shelf_in(key: str) -> str:
    part, _, rest = key.partition(":")
    return rest.rpartition(":")[0] if part == _KEY else ""


def _working_files(folder: Path) -> Iterator[tuple[str, bytes]]:
    """Every file outside .git, an editor's backups and swap files too."""
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if name != ".git"]
        for path in (Path(parent, name) for name in names if name != ".git"):
            if path.is_file() and not path.is_symlink():
                yield path.relative_to(folder).as_posix(), path.read_bytes()
