"""Imports files, folders and archives: all are checked before any is stored."""

from collections.abc import Sequence

from ...config.paths import Home, StrPath
from ..facts import backlog
from ..index.indexer import Progress
from ..record.database import Record
from ..storing import LAST_ID
from .choices import Choices
from .files import check_files
from .importer import ImportReport

# An import that costs less than this to mine for facts is mined without asking.
_UNASKED_TOKENS = 6_000


def import_paths(
    record: Record, home: Home, paths: Sequence[StrPath], choices: Choices, progress: Progress
) -> tuple[list[ImportReport], list[int]]:
    """The reports, and the lanes that may now be mined for facts."""
    imports = check_files(record, paths, choices.zone, choices.me)
    with record.read() as db:
        before = db.execute(LAST_ID).scalar_one()
    reports = [each.store(progress, choices.include_erased) for each in imports]
    with record.write() as db:
        return reports, backlog.permit(db, before, _UNASKED_TOKENS)
