"""Checks a whole history, then stores it in batches. A repeat adds only what is new."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import Connection, Row, select

from ...config.limits import storable
from ...record import schema, threads, withdrawal
from ...record.database import Record, in_batches
from ...record.items import Item, load_item
from ...record.schema import items
from ...record.storing import Draft, rewrite
from ..entities.scanning import rescan
from ..facts import backlog
from ..index.indexer import Progress
from . import chats
from .batch import batches, draft_of, lost_words, stored_alike, stored_by_key
from .entries import refusal
from .jsonl import JsonLines
from .report import ImportReport
from .source import Line, Source

__all__ = ["Import", "ImportReport"]


class Import:
    """The import of one export's files. Nothing is stored until `store`."""

    def __init__(self, record: Record, path: Path, sources: Sequence[Source]) -> None:
        self._record, self._sources = record, sources
        self.report = ImportReport(str(path), format=sources[0].format)
        self.speakers = Counter[str]()
        self.claimed: list[int] = []
        """Messages stored earlier that this import has made the owner's."""
        self._total, self._has_owner = 0, False
        self._thread_ids: dict[str, int] = {}
        self._touched: set[int] = set()

    def check(self, progress: Progress, texts: dict[bytes, tuple[int, Path]]) -> None:
        """`texts` gathers what each id of the owner's own making stands for, across files."""
        done, size = 0, sum(source.entry.size for source in self._sources)
        for source in self._sources:
            for batch in batches(source):
                self._total += len(batch)
                if source.names_people:
                    self.speakers.update(line.speaker for line in batch if not line.detail)
                    self._has_owner = self._has_owner or any(x.role == "user" for x in batch)
                if isinstance(source, JsonLines):
                    self._check_ids(source, batch, texts)
                stage = f"Checking {Path(self.report.path).name} (MB)"
                progress(stage, (done + source.bytes_read) // 10**6, -(-size // 10**6))
            done += source.entry.size
            for reason, count in source.skipped.items():
                self.report.skip(reason, count)
        if not (self._total or self.report.skipped):
            raise refusal(self.report.path, "holds no messages")

    def store(self, progress: Progress) -> ImportReport:
        done = 0
        for source in self._sources:
            for batch in batches(source):
                with self._record.write() as db:
                    self._store_batch(db, source, batch)
                done += len(batch)
                progress(f"Storing {Path(self.report.path).name}", done, self._total)
        names = select(schema.threads.c.name).where(schema.threads.c.name.is_not(None))
        with self._record.read() as db:
            for ids in in_batches(sorted(self._touched)):
                self.report.threads += db.scalars(names.where(schema.threads.c.id.in_(ids)))
        if self.speakers and not self._has_owner and not isinstance(self._sources[0], JsonLines):
            likely = ", ".join(name for name, _ in self.speakers.most_common(5))
            self.report.notes.append(
                f"None is marked as yours. If you are one of {likely}, import it again with --me."
            )
        if self.claimed:
            self.report.notes.append(f"Now marked as yours: {len(self.claimed):,}.")
        return self.report

    def _check_ids(
        self, source: Source, batch: list[Line], texts: dict[bytes, tuple[int, Path]]
    ) -> None:
        drafts = [draft_of(self._record, source, line) for line in batch]
        with self._record.read() as db:
            stored = stored_by_key(db, drafts)
        for line, draft in zip(batch, drafts, strict=True):
            if not line.text.strip():
                continue
            row, path = stored.get(draft.import_key), source.entry.path
            digest, first = texts.setdefault(draft.import_key or b"", (hash(line.text), path))
            if digest != hash(line.text) and first != path:
                raise refusal(path, f"and {first} give different messages the same thread and id")
            is_taken = row and row.text not in (None, line.text) and not lost_words(row, draft)
            if digest != hash(line.text) or is_taken:
                raise source.fault(
                    line.number,
                    f"thread {line.thread!r} already has another message with the id "
                    f'{line.id[:60]!r}. Give this one its own id or "thread"',
                )
            if row and row.name:  # The thread may have been renamed since.
                self._thread_ids[line.chat] = row.thread_id

    def _store_batch(self, db: Connection, source: Source, batch: list[Line]) -> None:
        lines = [line for line in batch if line.text.strip()]
        self.report.empty += len(batch) - len(lines)
        drafts = [draft_of(self._record, source, line) for line in lines]
        stored, alike = stored_by_key(db, drafts), stored_alike(db, drafts)
        by_chat = defaultdict[str, list[Draft]](list)
        for line, draft in zip(lines, drafts, strict=True):
            by_chat[line.chat].append(draft)
        keys = {chat: self._record.keyed_hash(source.format, chat) for chat in by_chat}
        known = chats.known_threads(db, list(keys.values()))
        named_by_owner, places, new = isinstance(source, JsonLines), {}, {}
        for chat, messages in by_chat.items():
            thread_id = self._thread_ids.get(chat) if named_by_owner else known.get(keys[chat])
            if not (thread_id or source.chat_ids_last):
                rows = (alike.get(each.fingerprint, ()) for each in messages)
                holders = [{row.thread_id for row in each if row.name} for each in rows]
                thread_id = chats.thread_holding(db, holders)
            if found := self._new_among(db, source, messages, thread_id, stored, alike):
                new[chat] = found
                if named_by_owner and not thread_id:
                    thread_id = (threads.find(db, chat) or threads.create(db, chat)).id
            if thread_id:
                places[chat] = thread_id
        titles = {line.chat: line.thread for line in lines}
        homeless = {chat: (titles[chat], new[chat][0].time) for chat in new if chat not in places}
        places |= zip(homeless, chats.new_threads(db, list(homeless.values())), strict=True)
        by_thread = defaultdict[int, list[Draft]](list)
        for chat, messages in new.items():
            by_thread[places[chat]] += messages
            self.report.imported += len(messages)
        chats.append_all(db, by_thread)
        self._touched.update(places.values())
        if not named_by_owner:
            chats.note_threads(db, {keys[x]: places[x] for x in places if keys[x] not in known})

    def _new_among(
        self,
        db: Connection,
        source: Source,
        messages: list[Draft],
        thread_id: int | None,
        stored: dict[bytes | None, Row],
        alike: dict[bytes | None, list[Row]],
    ) -> list[Draft]:
        new: dict[bytes | None, Draft] = {}
        # A service never gives an id to another message; the owner might.
        ids_last = not isinstance(source, JsonLines)
        for draft in messages:
            row, twins = stored.get(draft.import_key), alike.get(draft.fingerprint, ())
            live = [row] if row and row.text else []
            if twins and not source.chat_ids_last:
                live += [each for each in twins if each.text and each.thread_id == thread_id]
            blanked = [each for each in (*live, *twins) if lost_words(each, draft)]
            if blanked and not source.choices.include_erased:
                self.report.erased += 1
            elif live and live[0] in blanked:
                _unblank(db, load_item(db, live[0].id), storable(draft.text))
                self.report.imported += 1
            elif live or draft.import_key in new:
                if live and live[0].text != draft.text:
                    self.report.skip("edited since they were imported")
                else:
                    self.report.already_stored += 1
                if live and live[0].role == "other" and draft.role == "user":
                    _claim_for_owner(db, live[0].id)
                    self.claimed.append(live[0].id)
            elif not source.choices.include_erased and (
                (row and ids_last) or any(each.text is None for each in twins)
            ):
                self.report.erased += 1
            else:
                if row:  # The id that an erased message had.
                    db.execute(items.update().where(items.c.id == row.id).values(import_key=None))
                new[draft.import_key] = draft
        return list(new.values())


def _unblank(db: Connection, item: Item, text: str) -> None:
    """Give an item that has lost words its whole text again."""
    rewrite(db, item, text)
    stated_in = schema.sources.update().where(schema.sources.c.source_id == item.id)
    db.execute(stated_in.values(start=None, stop=None))
    rescan(db, [item.id])


def _claim_for_owner(db: Connection, item_id: int) -> None:
    """The owner forgot `--me` the first time, and has repeated the import with it."""
    db.execute(items.update().where(items.c.id == item_id).values(role="user", origin="owner"))
    backlog.remove(db, [item_id])  # To be mined again, since it can now speak for the owner.
    backlog.add(db, [dict(db.execute(select(items).where(items.c.id == item_id)).mappings().one())])
    withdrawal.mark_changed(db)
