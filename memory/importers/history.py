"""Checks a whole history, then stores it in batches. A repeat adds only what is new."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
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
from . import storing
from .base import ImportedMessage, Importer
from .input_files import InputFile, refusal
from .jsonl import JsonLines
from .report import ImportReport
from .storing import batches, draft_of, lost_words, stored_alike, stored_by_key


class HistoryImport:
    """The import of one export's files. Nothing is stored until `store`."""

    def __init__(self, record: Record, path: Path, importers: Sequence[Importer]) -> None:
        self._record, self._importers = record, importers
        self.report = ImportReport(str(path), format=importers[0].format)
        self.speakers = Counter[str]()
        self.claimed: list[int] = []
        """Messages stored earlier that this import has made the owner's."""
        self._total, self._has_owner = 0, False
        self._thread_ids: dict[str, int] = {}
        self._touched: set[int] = set()

    @property
    def is_readable(self) -> bool:
        return bool(self._importers)

    def check(
        self,
        progress: Progress,
        texts: dict[bytes, tuple[int, Path]],
        trying: Callable[[InputFile], AbstractContextManager[None]],
    ) -> None:
        """Read the whole history for faults. `texts` gathers each owner-made id's text and file.

        A file whose fault `trying` lets pass is left out whole.
        """
        done, size = 0, sum(importer.file.size for importer in self._importers)
        stage, sound = f"Checking {Path(self.report.path).name} (MB)", []
        for importer in self._importers:
            with trying(importer.file):
                total, speakers, has_owner = 0, Counter[str](), False
                for batch in batches(importer):
                    total += len(batch)
                    if importer.names_people:
                        speakers.update(line.speaker for line in batch if not line.detail)
                        has_owner = has_owner or any(line.role == "user" for line in batch)
                    if isinstance(importer, JsonLines):
                        self._check_ids(importer, batch, texts)
                    progress(stage, (done + importer.bytes_read) // 10**6, -(-size // 10**6))
                is_blank = not (total or importer.skipped.total() or importer.left_out)
                if is_blank and len(self._importers) == 1:
                    raise refusal(importer.file.path, "holds no messages")
                sound.append(importer)
                self._total += total
                self._has_owner = self._has_owner or has_owner
                self.speakers.update(speakers)
                for reason, count in importer.skipped.items():
                    self.report.skip(reason, count)
                self.report.leave_out(importer.left_out)
            done += importer.file.size
        self._importers = sound

    def store(self, progress: Progress) -> ImportReport:
        done = 0
        for importer in self._importers:
            for batch in batches(importer):
                with self._record.write() as db:
                    self.store_batch(db, importer, batch)
                done += len(batch)
                progress(f"Storing {Path(self.report.path).name}", done, self._total)
        names = select(schema.threads.c.name).where(schema.threads.c.name.is_not(None))
        with self._record.read() as db:
            for ids in in_batches(sorted(self._touched)):
                self.report.threads += db.scalars(names.where(schema.threads.c.id.in_(ids)))
        if self.speakers and not self._has_owner and not isinstance(self._importers[0], JsonLines):
            likely = ", ".join(name for name, _ in self.speakers.most_common(5))
            self.report.notes.append(
                f"None is marked as yours. If you are one of {likely}, import it again with --me."
            )
        if self.claimed:
            self.report.notes.append(f"Now marked as yours: {len(self.claimed):,}.")
        return self.report

    def _check_ids(
        self, importer: Importer, batch: list[ImportedMessage], texts: dict[bytes, tuple[int, Path]]
    ) -> None:
        drafts = [draft_of(self._record, importer, line) for line in batch]
        with self._record.read() as db:
            stored = stored_by_key(db, drafts)
        for line, draft in zip(batch, drafts, strict=True):
            if not line.text.strip():
                continue
            row, path = stored.get(draft.import_key), importer.file.path
            digest, first = texts.setdefault(draft.import_key or b"", (hash(line.text), path))
            if digest != hash(line.text) and first != path:
                raise refusal(path, f"and {first} give different messages the same thread and id")
            is_taken = row and row.text not in (None, line.text) and not lost_words(row, draft)
            if digest != hash(line.text) or is_taken:
                raise importer.fault(
                    line.number,
                    f"thread {line.thread!r} already has another message with the id "
                    f'{line.id[:60]!r}. Give this one its own id or "thread"',
                )
            if row and row.name:  # The thread may have been renamed since.
                self._thread_ids[line.chat] = row.thread_id

    def store_batch(self, db: Connection, importer: Importer, batch: list[ImportedMessage]) -> None:
        """Store those of the messages that are new, in the caller's transaction."""
        lines = [line for line in batch if line.text.strip()]
        self.report.empty += len(batch) - len(lines)
        drafts = [draft_of(self._record, importer, line) for line in lines]
        stored, alike = stored_by_key(db, drafts), stored_alike(db, drafts)
        by_chat = defaultdict[str, list[Draft]](list)
        for line, draft in zip(lines, drafts, strict=True):
            by_chat[line.chat].append(draft)
        keys = {chat: self._record.keyed_hash(importer.format, chat) for chat in by_chat}
        known = storing.known_threads(db, list(keys.values()))
        named_by_owner, places, new = isinstance(importer, JsonLines), {}, {}
        for chat, messages in by_chat.items():
            thread_id = self._thread_ids.get(chat) if named_by_owner else known.get(keys[chat])
            if not (thread_id or importer.has_stable_chat_ids):
                rows = (alike.get(each.fingerprint, ()) for each in messages)
                holders = [{row.thread_id for row in each if row.name} for each in rows]
                thread_id = storing.thread_holding(db, holders)
            if found := self._new_among(db, importer, messages, thread_id, stored, alike):
                new[chat] = found
                if named_by_owner and not thread_id:
                    thread_id = (threads.find(db, chat) or threads.create(db, chat)).id
            if thread_id:
                places[chat] = thread_id
        titles = {line.chat: line.thread for line in lines}
        unplaced = {chat: (titles[chat], new[chat][0].time) for chat in new if chat not in places}
        places |= zip(unplaced, storing.new_threads(db, list(unplaced.values())), strict=True)
        by_thread = defaultdict[int, list[Draft]](list)
        for chat, messages in new.items():
            by_thread[places[chat]] += messages
            self.report.imported += len(messages)
        storing.append_all(db, by_thread)
        self._touched.update(places.values())
        if not named_by_owner:
            storing.note_threads(db, {keys[x]: places[x] for x in places if keys[x] not in known})

    def _new_among(
        self,
        db: Connection,
        importer: Importer,
        messages: list[Draft],
        thread_id: int | None,
        stored: dict[bytes | None, Row],
        alike: dict[bytes | None, list[Row]],
    ) -> list[Draft]:
        new: dict[bytes | None, Draft] = {}
        # A service never gives an id to another message; the owner might.
        ids_are_stable = not isinstance(importer, JsonLines)
        for draft in messages:
            row, duplicates = stored.get(draft.import_key), alike.get(draft.fingerprint, ())
            live = [row] if row and row.text else []
            if duplicates and not importer.has_stable_chat_ids:
                live += [each for each in duplicates if each.text and each.thread_id == thread_id]
            blanked = [each for each in (*live, *duplicates) if lost_words(each, draft)]
            if blanked and not importer.options.include_erased:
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
                    claim_for_owner(db, live[0].id)
                    self.claimed.append(live[0].id)
            elif not importer.options.include_erased and (
                (row and ids_are_stable) or any(each.text is None for each in duplicates)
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


def claim_for_owner(db: Connection, item_id: int) -> None:
    """Mark a stored message as the owner's, who has repeated the import with `--me`."""
    db.execute(items.update().where(items.c.id == item_id).values(role="user", origin="owner"))
    backlog.remove(db, [item_id])  # To be mined again, since it can now speak for the owner.
    backlog.add(db, [dict(db.execute(select(items).where(items.c.id == item_id)).mappings().one())])
    withdrawal.mark_changed(db)
