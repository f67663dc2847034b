"""Restores an export into an empty home: all of it or none, and with no model.

What lets the agent act unasked, its rights, comes too only if the owner trusts the export.
"""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from pathlib import Path

from sqlalchemy import Connection, Table, select
from sqlalchemy.exc import StatementError

from ....config.errors import one_line
from ....config.paths import Home
from ....memory.entities import labels
from ....memory.entities import tables as graph
from ....memory.entities.tables import log_changes
from ....memory.importers.input_files import InputFile, files_at, refusal
from ....memory.importers.json_stream import JsonStream
from ....memory.importers.report import ImportReport
from ....memory.importing import Restore
from ....memory.index import keywords
from ....memory.index.indexer import Progress
from ....record import withdrawal
from ....record.database import Record, get_property
from ....record.runs.tables import allowances
from ....record.schema import (
    CURSOR_SUFFIX,
    REVISION,
    Rights,
    every_table,
    items,
    properties,
    threads,
)
from ....record.storing import LAST_ID
from ..databases import continue_numbering
from . import contents as rows
from .contents import (
    CODE_FOLDERS,
    FOLDERS,
    FORMAT,
    MANIFEST,
    PROPERTIES,
    Row,
    exported_tables,
    is_carried,
)

_BATCH_ROWS = 500
_FIRST_COMMON = Path(__file__).parents[3] / "memory" / "common.md"
_ELSEWHERE = "Restore it into a new one, with --home"


class Exported:
    def __init__(self, root: Path, entries: dict[Path, InputFile]) -> None:
        self.root, self._entries = root, entries
        with entries[root / MANIFEST].open_text() as file:
            about = JsonStream(file, root / MANIFEST).value()
        try:
            is_newer = about["format"] > FORMAT or about["schema"] > REVISION
            self.counts = {name: int(count) for name, count in about["rows"].items()}
            self.items = self.counts["items"]
        except (AttributeError, LookupError, TypeError, ValueError):
            raise refusal(root / MANIFEST, "is damaged") from None
        if is_newer:
            raise refusal(root, "was written by a newer Everthread. Upgrade")
        if unknown := self.counts.keys() - {table.name for table in exported_tables()}:
            raise refusal(root, f"has the table {min(unknown)}. Install the feature that keeps it")

    def rows(self, table: Table) -> Iterator[rows.Row]:
        path, read, count = self.root / "record" / f"{table.name}.jsonl", rows.row_reader(table), 0
        if not (expected := self.counts.get(table.name)):
            return
        if path not in self._entries:
            raise refusal(path, "is missing")
        with self._entries[path].open_text() as file:
            stream = JsonStream(file, path)
            for fields in stream.records():
                try:
                    yield read(fields)
                except (AttributeError, TypeError, ValueError) as error:
                    raise stream.fault(one_line(error, 100)) from None
                count += 1
        if count != expected:
            raise refusal(path, f"is cut off or was edited: it has {count:,} of {expected:,} rows")

    def files(self, folders: tuple[str, ...]) -> dict[Path, InputFile]:
        """The export's files in these folders, by their paths within a home."""
        base = self.root / "files"
        inside = (path.relative_to(base) for path in self._entries if base in path.parents)
        return {
            path: self._entries[base / path]
            for path in inside
            if any(map(path.is_relative_to, folders)) and is_carried(path)
        }

    def agents(self) -> dict[str, "Exported"]:
        roots = (path.parent for path in self._entries if path.name == MANIFEST)
        forks = (root for root in roots if root.parent == self.root / "agents")
        return {root.name: Exported(root, self._entries) for root in forks}


def rows_without_rights(export: Exported, table: Table) -> Iterator[Row]:
    rights = _declared().get(table)
    for row in export.rows(table):
        if rights and row[rights.column]:
            yield {**row, **rights.otherwise}
        elif table is not allowances:
            yield row


def rights_in(export: Exported) -> dict[str, int]:
    counts = {
        "files of skills and plug-ins": len(export.files(CODE_FOLDERS)),
        "standing permissions": export.counts.get(allowances.name, 0),
    }
    for table, rights in _declared().items():
        counts[rights.title] = sum(1 for row in export.rows(table) if row[rights.column])
    return counts


def grant(db: Connection, export: Exported) -> None:
    for row in export.rows(allowances):
        db.execute(allowances.delete().filter_by(**row))
        db.execute(allowances.insert(), row)
    for table, rights in _declared().items():
        for row in export.rows(table):
            if row[rights.column]:
                this = table.update().where(*(key == row[key.name] for key in table.primary_key))
                db.execute(this.values({name: row[name] for name in rights.otherwise}))


def _declared() -> dict[Table, Rights]:
    return {table: info.rights for table, info in every_table().items() if info.rights}


def find_export(path: Path, entries: Sequence[InputFile]) -> Restore | None:
    """The function that restores the export among these files, if there is one."""
    if path.name == MANIFEST:
        return partial(_restore, path.parent, path.parent)
    roots = [entry.path.parent for entry in entries if entry.path.name == MANIFEST]
    if not roots:
        return None
    root = min(roots, key=lambda each: len(each.parts))
    if not all(root in entry.path.parents for entry in entries):
        raise refusal(path, f"holds an Everthread export, {root}. Import that alone")
    return partial(_restore, path, root)


def _restore(
    path: Path,
    root: Path,
    record: Record,
    home: Home,
    stack: ExitStack,
    trust: bool,
    progress: Progress,
) -> ImportReport:
    # A link in an export could lead to any file of the owner's.
    entries = {x.path: x for x in files_at(path, stack, ()) if x.depth or not x.path.is_symlink()}
    export, report = Exported(root, entries), ImportReport(str(path), "export", "Everthread")
    with ExitStack() as undo:
        homes = [(record, home, export)]
        for name, each in export.agents().items():
            if not (fork := home.fork(name)).root.exists():
                undo.callback(shutil.rmtree, fork.root, ignore_errors=True)
            fork.create()
            homes.append((undo.enter_context(closing(Record(fork.record))), fork, each))
        with ExitStack() as transactions:
            files: dict[Path, InputFile] = {}
            for own_record, own_home, each in homes:
                db = transactions.enter_context(own_record.write())
                files |= _restore_one(db, own_home, each, trust, report, progress)
            for target, entry in files.items():
                _copy(entry, target)
        undo.pop_all()
    for own_record, _, _ in homes[1:]:
        own_record.close()
    record.reread_hash_key()
    if report.skipped:
        report.notes.append("If you trust this export, import it again with --trust.")
    return report


def _restore_one(
    db: Connection,
    home: Home,
    export: Exported,
    trust: bool,
    report: ImportReport,
    progress: Progress,
) -> dict[Path, InputFile]:
    """Returns the files that are still to be copied, by where they go."""
    folders = CODE_FOLDERS if trust else ()
    # Opening a new home already stores its first personality.
    if db.scalar(select(items.c.id).where(items.c.kind != "personality").limit(1)) is None:
        _load(db, export, progress)
        report.imported += export.items
        report.threads += db.scalars(select(threads.c.name).where(threads.c.name.is_not(None)))
        folders += FOLDERS
    elif _was_restored(db, export):
        report.already_stored += export.items
    else:
        raise refusal(export.root, f"is a whole memory, and {home.root} is not empty. {_ELSEWHERE}")
    if trust:
        grant(db, export)
    else:
        for what, count in rights_in(export).items():
            report.skip(what, count)
    files = {home.root / path: entry for path, entry in export.files(folders).items()}
    for target, entry in files.items():
        if not _may_write(home, target, entry):
            raise refusal(export.root, f"would overwrite {target}. {_ELSEWHERE}")
    return files


def _was_restored(db: Connection, export: Exported) -> bool:
    """Whether the record has this export. Clones share a key, so the last item is compared too."""
    key = {"name": "hash_key", "value": get_property(db, "hash_key")}
    if key not in export.rows(properties):
        return False
    last = max(export.rows(items), key=lambda row: row["id"], default=None)
    return not last or db.scalar(select(items.c.time).filter_by(id=last["id"])) == last["time"]


def _load(db: Connection, export: Exported, progress: Progress) -> None:
    tables = exported_tables()
    db.execute(properties.delete().where(properties.c.name.in_(PROPERTIES)))
    for table in reversed(tables):
        if table not in (properties, allowances):  # What the owner has set up here stays.
            db.execute(table.delete())
    done, total = 0, sum(export.counts.values())
    for table in tables:
        rows = rows_without_rights(export, table)
        if table is properties:
            rows = (row for row in rows if row["name"] in PROPERTIES)
        while batch := list(islice(rows, _BATCH_ROWS)):
            _insert(db, export, table, batch)
            progress("Restoring", done := done + len(batch), total)
    if not re.fullmatch("[0-9a-f]{64}", get_property(db, "hash_key")):
        raise refusal(export.root, "has lost its hash_key, from record/properties.jsonl")
    continue_numbering(db)
    keywords.rebuild(db)
    labels.rebuild_keys(db)
    log_changes(db, "label_id", db.scalars(select(graph.labels.c.id)))
    for column in (graph.mentions.c.item_id, *graph.causes.c):
        log_changes(db, "item_id", db.scalars(select(column).distinct()))
    withdrawal.mark_changed(db)
    # Or a running channel would send every old reply again.
    cursors = properties.update().where(properties.c.name.endswith(CURSOR_SUFFIX, autoescape=True))
    db.execute(cursors.values(value=str(db.execute(LAST_ID).scalar_one())))


def _insert(db: Connection, export: Exported, table: Table, batch: list[dict]) -> None:
    try:
        db.execute(table.insert(), batch)
    except (StatementError, OverflowError, UnicodeError) as error:
        cause = one_line(getattr(error, "orig", error), 100)
        raise refusal(export.root, f"has a damaged {table.name}.jsonl ({cause})") from None


def _may_write(home: Home, target: Path, entry: InputFile) -> bool:
    folder = home.root / target.relative_to(home.root).parts[0]
    if not target.resolve().is_relative_to(folder.resolve()):
        return False
    if not target.exists():
        return True
    if not target.is_file():
        return False
    if target == home.personalities / "common.md" and (
        target.read_bytes().split() == _FIRST_COMMON.read_bytes().split()
    ):
        return True
    with entry.open() as file:
        return target.stat().st_size == entry.size and file.read() == target.read_bytes()


def _copy(entry: InputFile, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with entry.open() as file, target.open("wb") as copy:
        shutil.copyfileobj(file, copy)
    target.chmod(0o600 if entry.depth else entry.path.stat().st_mode & 0o755 | 0o600)
