"""Reads the text file of a WhatsApp chat, from Android or iOS."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...config.limits import IMPORT_LINE_CHARS
from .base import MEDIA, SYSTEM, ImportedMessage, Importer, TextIds, label
from .input_files import InputFile
from .json_stream import is_json
from .times import AmbiguousDate, DateOrderNeeded
from .whatsapp_lines import (
    MARKS,
    NOTICE_WORDS,
    UNMARKED,
    ChatLines,
    Header,
    numbered_lines,
    style_of,
)

# These are WhatsApp's own words, which no locale data has. In other languages they stay as text.
_NO_MESSAGE = re.compile(
    r"(This message was deleted|You deleted this message|null|Missed (voice|video) call"
    r"|Данное сообщение удалено|Вы удалили (данное|это) сообщение"
    r"|Diese Nachricht wurde gelöscht|Du hast diese Nachricht gelöscht"
    r"|Se eliminó este mensaje|Eliminaste este mensaje|Ce message a été supprimé"
    r"|Vous avez supprimé ce message|Mensagem apagada|Questo messaggio è stato eliminato"
    r"|Hai eliminato questo messaggio|Dit bericht is verwijderd)\.?"
)
_MEDIA = re.compile(
    r"\s?<attached: [^<>]+>$|^<(Media omitted|Без медиафайлов|Medien ausgeschlossen|Médias omis"
    r"|Multimedia omitido|Mídia oculta|Arquivo de mídia oculto|Media omessi|Media weggelaten)>"
    r"|^\S+\.\w{2,5} \((file attached|файл добавлен|Datei angehängt|archivo adjunto)\)"
    r"|^\u200e?(IMG|VID|PTT|AUD|STK|DOC)-\d{8}-WA\d+\.\w* \(.{1,30}\)"
    r"|^(image|video|audio|sticker|GIF|document) omitted$"
    # iOS puts a direction mark before its own words, in any language.
    r"|\u200e<[^<>:\n]+: [^<>\n]+>|\u200e[^\u200e\n]{1,40} omitted$"
)
# On a line that iOS has marked as a file's, such as "Bild weggelassen".
_OMITTED = re.compile(r"\u200e[^\s\u200e\d:]{1,20}( [^\s\u200e\d:]{1,20}){0,2}$")
_EDITED = re.compile(
    r"\s?(\u200e<[^<>\n]+>|<(This message was edited|Сообщение изменено|Mensagem editada"
    r"|Diese Nachricht wurde bearbeitet|Se editó este mensaje|Ce message a été modifié"
    r"|Questo messaggio è stato modificato|Dit bericht is bewerkt)\.?>)$"
)
_PLACEHOLDER_REPEATS = 3
_FILE_NAME = re.compile(
    r"(?:.*?WhatsApp(?:[ -]Chat)?(?: (?:with|mit|con|com|avec|met|с|-))? )?(.+?)(?: ?\(\d+\))?",
    re.I,
)


class WhatsApp(Importer):
    format = "WhatsApp"
    names_people = True
    comes_with_files = True
    has_stable_chat_ids = False

    @classmethod
    def recognizes(cls, path: Path, start: str) -> bool:
        is_note = path.suffix.lower() in (".md", ".markdown")
        return not (is_note or is_json(path, start)) and bool(style_of(start))

    @classmethod
    def confirms(cls, file: InputFile) -> bool:
        return ChatLines(file).is_chat()

    def read(self) -> Iterator[ImportedMessage]:
        chat = ChatLines(self.file)
        try:
            starts = chat.starts(self.options.date_order)
        except AmbiguousDate as error:
            raise DateOrderNeeded(f"{self.file.path}: {error}") from None
        (chat_key, title), group, ids, minute = self._names(starts), chat.group, TextIds(), ""
        for header, line, written in self._messages(starts):
            if not header.speaker:
                self.leave_out(label(written.translate(UNMARKED))[:80], SYSTEM)
                continue
            text = _without_placeholders(chat, line, written).translate(UNMARKED).strip()
            if _NO_MESSAGE.fullmatch(text):
                self.skipped[SYSTEM] += 1
            elif written.strip(f" \n{MARKS}") and not text:
                self.skipped[MEDIA] += 1
            elif header.is_marked and (header.speaker == group or _is_notice(chat, header, line)):
                self.leave_out(label(text)[:80], SYSTEM)
            else:
                time = header.time.replace(tzinfo=self.options.zone)
                if minute != (minute := f"{time:%Y%m%d%H%M}"):
                    ids = TextIds()
                # An editor may trim the lines' ends, and the message is still the same.
                own_id = ids.next("\n".join(each.rstrip() for each in text.split("\n")))
                role = "user" if self.options.is_me(header.speaker) else "other"
                thread, key = self.titled(title), f"{minute}-{own_id}"
                yield ImportedMessage(chat_key, thread, key, time, header.speaker, role, text)

    def _messages(self, starts: list[Header]) -> Iterator[tuple[Header, str, str]]:
        """Each header, with its own line and all of its text."""
        coming = iter(starts)
        header, following, first, parts, size = None, next(coming, None), "", [], 0
        for number, line in numbered_lines(self.file):
            if following and number == following.number:
                if header:
                    yield header, first, "\n".join(parts).rstrip()
                header, following = following, next(coming, None)
                first, parts, size = line, [line[header.text_at :]], 0
            elif header:
                if (size := size + len(line)) >= IMPORT_LINE_CHARS:
                    problem = f"it is longer than {IMPORT_LINE_CHARS:,} characters"
                    raise self.fault(header.number, problem)
                parts.append(line)
            elif line.strip(f" \t{MARKS}"):
                self.leave_out(label(line)[:80], "lines before the first message")
        if header:
            yield header, first, "\n".join(parts).rstrip()

    def _names(self, starts: list[Header]) -> tuple[str, str]:
        """The chat's key and title. A name that WhatsApp did not give may be another chat's too."""
        path = self.file.path
        name = path.stem
        if name.startswith("_chat"):  # iOS calls every file so, and names the archive around it.
            is_named = "whatsapp" in path.parent.name.lower()
            name = path.parent.name.removesuffix(".zip") if is_named else ""
        speakers = label(", ".join(sorted({each.speaker for each in starts[:50]} - {""})[:4]))
        match = _FILE_NAME.fullmatch(label(name.translate(UNMARKED)))
        if not match or match[1].lower() == "chat":
            return speakers or "chat", speakers or "chat"
        return match[1] if "whatsapp" in name.lower() else f"{match[1]}: {speakers}", match[1]


def _without_placeholders(chat: ChatLines, line: str, written: str) -> str:
    """The text, less what WhatsApp writes in place of a file and after an edit."""
    first, _, rest = written.partition("\n")
    if chat.placeholders[first] >= _PLACEHOLDER_REPEATS:
        written = rest
    text = _EDITED.sub("", _MEDIA.sub("", written))
    is_file = chat.is_ios and line.startswith("\u200e") and text == written and not rest
    return _OMITTED.sub("", text) if is_file else text


def _is_notice(chat: ChatLines, header: Header, line: str) -> bool:
    """Whether a marked text is a notice. Polls, places and pasted texts have the mark too."""
    if line.startswith("\u200e"):
        return False
    return chat.is_opening_notice(header) or bool(NOTICE_WORDS.search(header.notice[1:]))
