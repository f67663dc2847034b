"""What the owner and the agent do with the shelves."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from urllib.parse import unquote

from ...config.errors import InputError
from ...config.limits import RECALL_HITS, checked_file_name
from ...config.paths import Home, StrPath, user_path
from ...memory.memory import Memory
from ...memory.search.hits import Hit
from ...memory.search.scope import Scope
from ...record import set_aside
from ...record.items import Origin, least_trusted, load_items, parse_id
from . import catalogue, entries
from .composer import composed, free_path, is_same, refusing, rollup
from .entries import SHARED, ShelfEntry
from .episode import decode, read_file, with_field, written
from .folder import Folder, shelf_names
from .syncer import Syncer
from .tables import episodes

OUTSIDE_DRAFTS = 20


class Shelves:
    def __init__(self, home: Home, memory: Memory) -> None:
        self.syncer = Syncer(home, memory)
        self.root, self._memory, self._record = self.syncer.root, memory, memory.record

    def names(self) -> list[str]:
        return list(dict.fromkeys([SHARED, *shelf_names(self.root)]))

    def sync(self) -> None:
        """Pick up edits now, and commit those that pass the checks."""
        self.syncer.sync(force=True)

    def episodes(self, shelf: str | None = None) -> list[ShelfEntry]:
        """The episodes that have a file, newest first."""
        self.syncer.sync()
        wanted = shelf and self._existing(shelf)
        found = self._load("shelved", "expired")
        return [entry for entry in found if wanted in (None, entry.shelf)]

    def drafts(self) -> list[ShelfEntry]:
        """The drafts that wait for the owner."""
        return [entry for entry in self._load("draft") if not entry.withdrawn]

    def get(self, name: str | int) -> ShelfEntry:
        """Find an episode by id, title, path, or any end of the path that only one has."""
        self.syncer.sync()
        wanted = unquote(str(name)).strip().removeprefix("#").removeprefix("../").replace("\\", "/")
        ending = f"/{wanted.removesuffix('.md')}.md"
        known = [*self._load("shelved", "expired", "removed"), *self.drafts()]
        found = [entry for entry in known if str(entry.id) == wanted] or [
            entry
            for entry in known
            if f"/{entry.name}".endswith(ending) or entry.title.casefold() == wanted.casefold()
        ]
        found = [entry for entry in found if entry.state != "removed"] or found
        found = [entry for entry in found if entry.name == SHARED + ending] or found
        if not found:
            raise InputError(f"No episode is named {wanted!r}. See `everthread shelf list`.")
        if len(found) > 1:
            ids = ", ".join(f"#{entry.id}" for entry in found[:10])
            raise InputError(f"{wanted!r} names more than one episode. Use an id: {ids}.")
        return found[0]

    def index(self, shelf: str = SHARED) -> str:
        return catalogue.index(self.episodes(shelf))

    def read(self, name: str | int) -> str:
        """An episode, or a generated page such as `index/2026-03.md` or `garden/INDEX.md`."""
        return self.open(name)[0]

    def open(self, name: str | int) -> tuple[str, list[ShelfEntry]]:
        """The text, and the episodes that it tells of."""
        shelf, _, path = str(name).partition("/")
        if not catalogue.is_generated(path):
            shelf, path = SHARED, str(name)
        if not catalogue.is_generated(path):
            entry = self.get(name)
            return entry.text, [entry]
        listed = self.episodes(shelf)
        if (text := catalogue.pages(listed).get(path)) is None:
            raise InputError(f"There is no page {name}.")
        return text, [entry for entry in listed if f"{catalogue.url_of(entry.path)})" in text]

    def search(self, query: str, limit: int = 10) -> list[Hit]:
        """The episodes that hold a word of the query or are close to it in meaning, best first."""
        if not 1 <= limit <= RECALL_HITS:
            raise InputError(f"The limit must be from 1 to {RECALL_HITS}.")
        self.syncer.sync()
        self._memory.upkeep.wait()
        best = self._memory.search.run(query, datetime.now(UTC), Scope(kind="episode"), 0, limit)
        close = self._memory.past.close_in_meaning([query], best) if best else []
        return [hit for hit in best if "keyword" in hit.arms or int(hit.id) in close]

    def checked(
        self, text: str, shelf: str = SHARED, category: str | None = None, title: str = ""
    ) -> ShelfEntry:
        """The text as it would be shelved, with its secrets redacted. Nothing is stored.

        `title` serves if it has none. Its faults are raised as a clause, for `refusing`.
        """
        folder = self.syncer.folder(self.named(shelf))
        return composed(text, folder, category, title, self.syncer.today)

    def checked_file(
        self, path: StrPath, shelf: str = SHARED, category: str | None = None
    ) -> ShelfEntry:
        file, shelf = user_path(path), self.named(shelf)
        with refusing(file):
            return self.checked(decode(read_file(file)), shelf, category, file.stem)

    def propose(self, entry: ShelfEntry, origin: Origin, sources: Sequence[int] = ()) -> ShelfEntry:
        """Keep a checked episode as a draft. One that is there already is returned as it is."""
        with self.syncer.holding():
            for each in [*self.drafts(), *self._load("shelved", "expired")]:
                if is_same(entry, each, self.syncer.today):
                    return each
            with self._record.write() as db:
                found = load_items(db, sources).values()
                if any(item.text is None or item.replaced for item in found):
                    raise InputError("What the episode was written from has been withdrawn since.")
                return entries.save(db, replace(entry, origin=origin), self.syncer.zone, sources)

    def propose_from(self, author: str, text: str, shelf: str = SHARED) -> ShelfEntry:
        """Keep another program's episode as a draft. It stays outside text, also once shelved."""
        with refusing("The draft"), self.syncer.holding():
            if sum(each.origin == "external" for each in self.drafts()) >= OUTSIDE_DRAFTS:
                raise InputError(f"{OUTSIDE_DRAFTS} drafts wait for the owner already")
            entry = self.checked(text, shelf)
            front = with_field(entry.front, "drafted_by", json.dumps(author, ensure_ascii=False))
            entry = self.checked(written(front, entry.body), shelf)
            return self.propose(replace(entry, tainted=True), "external")

    def add(self, entry: ShelfEntry) -> ShelfEntry:
        """Shelve a checked episode of the owner's own."""
        with self.syncer.holding():
            self.syncer.sync()
            draft = self.propose(entry, "owner")
            return self.confirm(draft.id) if draft.state == "draft" else draft

    def roll_up(
        self, names: Sequence[str | int], title: str, digest: str | None = None
    ) -> ShelfEntry:
        """Draft a wrap-up that takes the place of these episodes in the index."""
        originals = {entry.id: entry for entry in map(self.get, names)}
        text = rollup([*originals.values()], title, digest)
        with refusing("The rollup"):
            entry = self.checked(text, next(iter(originals.values())).shelf, "wrap-ups")
        entry = replace(entry, tainted=not all(each.is_trusted for each in originals.values()))
        origin = least_trusted(each.origin for each in originals.values())
        return self.propose(entry, origin, [*originals])

    def confirm(self, draft_id: str | int, text: str | None = None) -> ShelfEntry:
        """Commit a draft, or the owner's edit of it."""
        with self.syncer.holding():
            draft = self._draft(draft_id)
            folder = self.syncer.folder(draft.shelf)
            with refusing(f"Draft #{draft.id}"):
                final = draft.text if text is None else text
                entry = self.checked(final, draft.shelf, None, draft.title)
            self._require_idle(folder)
            path = free_path(entry, folder, self._load("shelved", "expired", "removed"))
            entry = replace(
                entry, id=draft.id, origin=draft.origin, tainted=draft.tainted, path=path
            )
            # The record learns the path first, so that the file is this draft whatever happens.
            with self._record.write() as db:
                entries.save(db, entry, self.syncer.zone)
            folder.write(entry.path, entry.text.encode())
            return self.get(entry.id)

    def reject(self, draft_id: str | int) -> ShelfEntry:
        with self.syncer.holding():
            draft = self._draft(draft_id)
            with self._record.write() as db:
                set_aside.take_out(db, [draft.id], ())
            return draft

    def restore_draft(self, draft_id: str | int) -> ShelfEntry:
        """Take back the rejection of a draft."""
        with self.syncer.holding(), self._record.write() as db:
            if not set_aside.restore(db, parse_id(draft_id), "episode"):
                raise InputError(
                    f"#{draft_id} is not a discarded draft whose messages still stand."
                )
        return self._draft(draft_id)

    def expire(self, name: str | int, on: date | None) -> ShelfEntry:
        """Take it out of the index and of recall from that day. None keeps it for good."""
        with self.syncer.holding():
            entry = self.get(name)
            if entry.state not in ("shelved", "expired"):
                raise InputError(f"#{entry.id} is not on a shelf.")
            folder = self.syncer.folder(entry.shelf)
            if faults := folder.faults(entry.path):
                raise InputError(f"{entry.name}: {'; '.join(faults)}. Put that right first.")
            text = written(with_field(entry.front, "expires", on), entry.body)
            folder.write(entry.path, text.encode())
            return self.get(entry.id)

    def _load(self, *states: str) -> list[ShelfEntry]:
        with self._record.read() as db:
            return entries.load(db, episodes.c.state.in_(states))

    def _draft(self, draft_id: str | int) -> ShelfEntry:
        self.syncer.sync()
        for draft in self.drafts():
            if str(draft.id) == str(draft_id).removeprefix("#"):
                return draft
        raise InputError(f"No draft has the id {draft_id}. See `everthread shelf drafts`.")

    def named(self, shelf: str) -> str:
        """The shelf's folder name. Case is ignored, since some file systems ignore it."""
        known = {name.casefold(): name for name in self.names()}
        return known.get(shelf.casefold()) or checked_file_name(shelf, "shelf")

    def _existing(self, shelf: str) -> str:
        if (name := self.named(shelf)) not in self.names():
            raise InputError(f"There is no shelf named {shelf!r}: only {', '.join(self.names())}.")
        return name

    def _require_idle(self, folder: Folder) -> None:
        from . import repository

        folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with repository.opened(folder.path) as repo:
            repository.require_idle(repo)
