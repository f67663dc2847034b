"""Turns what is attached to a message into text."""

import asyncio
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ...config.errors import EverthreadError, InputError, one_line
from ...config.limits import NAME_CHARS, storable
from ...config.settings import Settings
from ...memory.background_model import LazyModels
from ...memory.documents.loaders import Page, drafts_of, pages_in
from ...models.speech import is_recording, transcribe
from ...models.subprocess_worker import SubprocessWorker
from ...record.details import DocumentDetail
from ...record.incoming import Attachment
from ...record.storing import Draft
from ...record.usage import UsageLedger
from ...tools.images.store import is_image
from ...tools.images.vision import describe, uses_main_model

log = logging.getLogger(__name__)

ATTACHMENTS = 10
ATTACHMENT_BYTES = 50_000_000
READING_SECONDS = 120

# One child process for all agents, since a parser may crash or hang on a file.
_parser = SubprocessWorker()

_Content = tuple[str, list[Draft]]


class AttachmentReader:
    """Transcribes recordings, describes images and extracts the text of documents."""

    def __init__(
        self,
        settings: Callable[[], Settings],
        models: LazyModels,
        keep_image: Callable[[bytes], Path],
        usage: UsageLedger,
    ) -> None:
        self._settings, self._models = settings, models
        self._keep_image, self._usage = keep_image, usage

    async def read(self, attachments: Sequence[Attachment], audience: str) -> _Content:
        """The sender's own words in the attachments, and the enclosures to store with the message.

        One that cannot be read becomes a note that says why, and the rest of the message goes on.
        """
        taken = await asyncio.gather(*(self._read_one(each) for each in attachments[:ATTACHMENTS]))
        drafts = [draft for _, made in taken for draft in made]
        if (extra := len(attachments) - ATTACHMENTS) > 0:
            drafts.append(_note(f"Only {ATTACHMENTS} attachments are read; {extra} more were not."))
        words = "\n\n".join(said for said, _ in taken if said)
        return words, [replace(draft, audience=audience) for draft in drafts]

    async def _read_one(self, attachment: Attachment) -> _Content:
        last_part = re.split(r"[/\\]", storable(attachment.name))[-1]
        name, data = " ".join(last_part.split())[-NAME_CHARS:] or "attachment", attachment.data
        try:
            if len(data) > ATTACHMENT_BYTES:
                raise InputError(f"It is larger than {ATTACHMENT_BYTES // 10**6} MB.")
            if is_image(data):
                return "", [await self._image(name, data)]
            if is_recording(data):
                if not (said := await transcribe(self._settings(), data, name)):
                    raise InputError("No speech was heard in it.")
                if not attachment.forwarded:
                    return said, []
                pages = [Page(None, f"A recording of someone else, who says: {said}")]
            else:
                pages = await _parser.call(pages_in, name, data, seconds=READING_SECONDS)
            return "", await asyncio.to_thread(drafts_of, name, pages)
        except Exception as error:  # Whatever is in a file, the messages behind it must not wait.
            log.warning("An attachment could not be read.")
            log.debug("Its traceback:", exc_info=True)
            return "", [_note(f"The attachment {name} could not be read. {one_line(error, 500)}")]

    async def _image(self, name: str, data: bytes) -> Draft:
        settings, main = self._settings(), (await self._models.get()).main
        path = await asyncio.to_thread(self._keep_image, data)
        detail = DocumentDetail(file=name, kept=path.name)
        try:
            shows = await describe(path, settings, main, self._usage)
        except EverthreadError as error:
            log.warning("An image could not be described. %s", error)
            shows = f"It could not be looked at: {error}"
        else:
            if uses_main_model(settings):
                detail = replace(detail, image=path.name)
        return Draft(
            "document", f"An image, kept as {path.name}. {shows}", "external", detail=detail
        )


def _note(text: str) -> Draft:
    return Draft("enclosure", text, "external")
