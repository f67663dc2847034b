"""Sorts the files at one path into histories, documents, and what is left out."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ...config.errors import InputError
from ..reading.mail.files import MAIL_SUFFIXES, is_mail
from ..reading.reader import SUFFIXES
from .base import Importer, ImportOptions
from .beside import Beside
from .formats import importer_for
from .homes.layout import AgentHome, Use, homes_among
from .input_files import InputFile, cause_of, files_at, is_archive, members_of, refusal
from .json_stream import is_json
from .jsonl import JsonLines
from .keep import keep_note
from .report import UNREADABLE, LeftOut
from .times import DateOrderNeeded

_READ = (*SUFFIXES, ".json", ".jsonl", ".ndjson")
# What services put beside a history. Other files there are its attachments, not the owner's notes.
_COMPANIONS = ("user.json", "users.json", "chat.html", "export_results.html", "_chat.txt")
_EXPORT_FOLDERS = ("chatexport", "dataexport", "whatsapp")
# What macOS leaves in folders and archives holds nothing of the owner's.
_LITTER = (".DS_Store", "._", "__MACOSX")
_KNOWN = (
    "an export of ChatGPT, Claude, Gemini, Telegram, Slack, Discord, Messenger or Keep, an agent's "
    "transcript, a list of messages with role and content, or a history in JSON Lines"
)
_KEY_FILES = re.compile(r"(auth|auth-profiles|credentials?|secrets?|tokens?|client_secret.*)\.json")
_EXPORTS_OWN = "other files of the export"


class Source:
    """A file, folder or archive that the owner has named."""

    def __init__(
        self,
        path: Path,
        options: ImportOptions,
        importers: Sequence[type[Importer]],
        stack: ExitStack,
    ) -> None:
        self.path, self.options, self._importers, self._stack = path, options, importers, stack
        self.histories: dict[tuple[Path, str], list[Importer]] = defaultdict(list)
        """By the path and format that they are reported under."""
        self.mails: list[InputFile] = []
        self.documents: list[InputFile] = []
        self.homes: dict[Path, AgentHome] = {}
        """Those of other agents, by their folders."""
        self._left_out: dict[Path, LeftOut] = {}
        self._formats: dict[Path, type[Importer] | None] = {}
        self.files = files_at(path, stack, passed=self._pass_hidden)

    @property
    def left_out(self) -> list[LeftOut]:
        return [self._left_out[path] for path in sorted(self._left_out)]

    @property
    def importers(self) -> list[Importer]:
        return [importer for each in self.histories.values() for importer in each]

    def sort(self) -> None:
        if [file.path for file in self.files] == [self.path]:
            self._sort_alone(self.files[0])
            return
        files = self._with_members(self.files, self.path)
        beside, roots = Beside(files), self._export_folders(files)
        files = self._outside_homes(files, beside)
        for file in files:
            if importer := self._importer_of(file):
                folder = self._add_history(importer, file, beside).export_folder()
                roots.update([folder] if folder else ())
        for each in self.histories.values():
            each.sort(key=lambda importer: importer.place)
        notes = self._keep_notes(files)
        for file in files:
            if self._importer_of(file) or file.path in self._left_out or file.path in notes:
                continue
            if self._holds_mail(file):
                self.mails.append(file)
            elif reason := self._why_no_document(file, roots):
                self.leave_out(file.path, reason)
            else:
                self.documents.append(file)

    def leave_out(self, path: Path, reason: str, cause: str = "") -> None:
        self._left_out[path] = LeftOut(path.relative_to(self.path).as_posix(), reason, cause)

    @contextmanager
    def trying(self, file: InputFile) -> Iterator[None]:
        """A fault leaves this file out, with its cause, unless it is the one that was named."""
        try:
            yield
        except InputError as error:
            if file.path == self.path or isinstance(error, DateOrderNeeded):
                raise
            self.leave_out(file.path, UNREADABLE, cause_of(error, file.path))

    def nothing_read(self) -> InputError:
        faults = [f"{each.name}: {each.cause}" for each in self.left_out if each.cause]
        if not faults:
            return refusal(self.path, "holds no history or document that can be read")
        more = [f"{len(faults) - 10:,} more"] if faults[10:] else []
        return refusal(
            self.path, f"holds nothing that can be read. {'; '.join(faults[:10] + more)}"
        )

    def _sort_alone(self, file: InputFile) -> None:
        if not file.size:
            raise refusal(file.path, "is empty")
        if is_mail(file.path.suffix.lower(), file.head):
            self.mails.append(file)
        elif importer := importer_for(file, self._importers):
            self.histories[file.path, importer.format].append(importer(file, self.options))
        elif not is_json(file.path, file.start):
            self.documents.append(file)
        elif note := keep_note(file):
            self.documents.append(note.document)
        else:
            raise refusal(file.path, f"is JSON, but holds no messages or is not {_KNOWN}")

    def _add_history(self, kind: type[Importer], file: InputFile, beside: Beside) -> Importer:
        importer = kind(file, self.options)
        importer.beside = beside
        under = file.path if kind is JsonLines else self.path
        self.histories[under, kind.format].append(importer)
        return importer

    def _outside_homes(self, files: list[InputFile], beside: Beside) -> list[InputFile]:
        """Sort the files of other agents' homes by their names alone, and give the rest."""
        rest, unread, used = [], [], set[Path]()
        for file in files:
            if not (home := self._home_of(file.path)):
                rest.append(file)
            elif (use := home.sort(file)) is Use.NONE or not file.size:
                unread.append(file.path)
            else:
                used.update(file.path.parents)
                if use is Use.MEMORY:
                    self.documents.append(file)
                elif not isinstance(use, Use):
                    self._add_history(use, file, beside)
        for path in unread:  # A folder of which nothing is used is named once.
            whole = [each for each in path.parents if self._home_of(each) and each not in used]
            self.leave_out(
                whole[-1] if whole else path, "settings, keys and other files of the home"
            )
        return rest

    def _home_of(self, path: Path) -> AgentHome | None:
        return next((home for root, home in self.homes.items() if root in path.parents), None)

    def _keep_notes(self, files: list[InputFile]) -> set[Path]:
        """Take Google Keep's notes as documents. Gives the files that this settles."""
        found = set()
        for file in files:
            is_free = not (self._importer_of(file) or file.path in self._left_out)
            if not (is_free and file.path.suffix.lower() == ".json"):
                continue
            with self.trying(file):
                if note := keep_note(file):
                    found |= {file.path, file.path.with_suffix(".html")}  # The same note.
                    if note.is_trashed:
                        self.leave_out(file.path, "notes in the bin")
                    elif note.document.size:
                        self.documents.append(note.document)
                    else:
                        self.leave_out(file.path, "notes without text")
        return found

    def _pass_hidden(self, path: Path) -> None:
        if not path.name.startswith(_LITTER):
            self.leave_out(path, "hidden files and folders")

    def _has_known_suffix(self, file: InputFile) -> bool:
        suffix = file.path.suffix.lower()
        return suffix in _READ or any(suffix in each.suffixes for each in self._importers)

    def _importer_of(self, file: InputFile) -> type[Importer] | None:
        if file.path not in self._formats:
            self._formats[file.path] = None
            if self._home_of(file.path):
                return None
            if _KEY_FILES.fullmatch(file.path.name):
                self.leave_out(file.path, "keys and logins")
            elif file.is_refused or (file.size and self._has_known_suffix(file)):
                with self.trying(file):
                    self._formats[file.path] = importer_for(file, self._importers)
        return self._formats[file.path]

    def _holds_mail(self, file: InputFile) -> bool:
        # Thunderbird's and Apple's mailboxes have no ending, and a Maildir's files have any.
        suffix = file.path.suffix.lower()
        if suffix in ("", *MAIL_SUFFIXES) or file.path.parent.name in ("cur", "new"):
            with self.trying(file):
                return is_mail(suffix, file.head)
        return False

    def _why_no_document(self, file: InputFile, roots: set[Path]) -> str | None:
        if not file.size:
            return "empty files"
        if not self._has_known_suffix(file):
            return "other files"
        if roots.intersection(file.path.parents) or "tool-results" in file.path.parts[-2:]:
            return _EXPORTS_OWN
        if file.path.name == "archive_browser.html":  # A Takeout's list of its files.
            return _EXPORTS_OWN
        if is_json(file.path, file.start):
            return "other files"
        return "empty files" if file.size < 1000 and not file.start.strip() else None

    def _with_members(self, files: list[InputFile], top: Path) -> list[InputFile]:
        """The files, with each ZIP replaced by its members, unless it is a chat's attachment."""
        self.homes |= homes_among(files, top)
        roots, found = self._export_folders(files), []
        for file in files:
            is_free = not (roots.intersection(file.path.parents) or self._home_of(file.path))
            if file.path.suffix.lower() != ".zip" or not is_free:
                found.append(file)
                continue
            with self.trying(file):
                if is_archive(file):
                    members = members_of(file, self._stack, passed=self._pass_hidden)
                    found += self._with_members(members, file.path)
                else:
                    found.append(file)
        return found

    def _export_folders(self, files: list[InputFile]) -> set[Path]:
        marked = {each.path.parent for each in files if each.path.name in _COMPANIONS}
        found = set()
        for file in files:
            if (importer := self._importer_of(file)) and importer.comes_with_files:
                folder = file.path.parent
                found |= marked.intersection(file.path.parents)
                is_archives_top = file.depth and (folder == self.path or folder.suffix == ".zip")
                if is_archives_top or folder.name.lower().startswith(_EXPORT_FOLDERS):
                    found.add(folder)
        return found
