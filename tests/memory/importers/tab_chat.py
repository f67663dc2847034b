"""An importer as another package would write it."""

from everthread.memory.importers.base import ImportedMessage, Importer


class TabChat(Importer):
    """A first line "#tabchat", then an id, a time, a speaker and a text on each line."""

    format = "TabChat"
    suffixes = (".tab",)
    names_people = True

    @classmethod
    def recognizes(cls, path, start):
        return start.startswith("#tabchat")

    def read(self):
        chat = self.file.path.stem
        with self.text() as lines:
            next(lines)
            for line in lines:
                key, time, speaker, text = line.rstrip("\n").split("\t")
                role = "user" if self.options.is_me(speaker) else "other"
                yield ImportedMessage(
                    chat, self.titled(chat), key, self.time(time), speaker, role, text
                )
