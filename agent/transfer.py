"""Export, restore and backup."""

from ..memory.erasure.erasing import Intent
from ..memory.importers.chats import drop_titles
from .part import Part


class Transfer(Part):
    def erase(self, intent: Intent) -> None:
        with self.core.memory.record.write() as db:
            drop_titles(db, intent.items)
