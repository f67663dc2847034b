"""The images that an agent keeps. Each file lasts as long as the item that describes it."""

import re
import secrets
import time
from collections.abc import Collection
from pathlib import Path

from sqlalchemy import select

from ...config.errors import InputError
from ...record.database import Record
from ...record.details import DocumentDetail
from ...record.items import IMAGE_NAME, load_items
from ...record.schema import items
from ...record.storing import Draft, store
from ..tool import ToolContext
from .pictures import picture_of

_NAME = re.compile(r"image-[0-9a-f]{12}\.(?:png|jpg)")
# A file is written before its item, with a model's answer in between.
_UNCLAIMED_SECONDS = 3_600


class Album:
    def __init__(self, folder: Path, record: Record) -> None:
        self.folder, self._record = folder, record

    def keep(self, data: bytes) -> Path:
        """The item that describes it must have the file's name as `kept` in its detail."""
        picture = picture_of(data)
        path = self.folder / f"image-{secrets.token_hex(6)}{picture.suffix}"
        self.folder.mkdir(mode=0o700, exist_ok=True)
        path.write_bytes(picture.data)
        return path

    def find(self, name: str) -> Path:
        if not (_NAME.fullmatch(name) and (self.folder / name).is_file()):
            raise InputError(
                f"No image is kept as {name!r}. Names look like image-0a1b2c3d4e5f.png."
            )
        return self.folder / name

    def send(self, context: ToolContext, data: bytes, about: str) -> str:
        """Keep a tool's image, remember it as text, and have it sent with the reply."""
        path, run = self.keep(data), context.run
        draft = Draft(
            "document",
            f"An image, kept as {path.name}. {about}",
            "external",
            thread_id=run.thread_id,
            audience=run.audience,
            detail=DocumentDetail(file=path.name, kept=path.name),
            derived_from=[run.id],
        )
        with self._record.write() as db:
            store(db, [draft])
        context.files.append(path)
        return f"The image {path.name} will be sent with your reply."

    def erase(self, item_ids: Collection[int]) -> None:
        with self._record.read() as db:
            found = load_items(db, item_ids).values()
        for item in found:
            if (name := DocumentDetail.of(item.detail).kept) and _NAME.fullmatch(name):
                (self.folder / name).unlink(missing_ok=True)

    def sweep(self, grace_seconds: float = _UNCLAIMED_SECONDS) -> None:
        """Delete the images that no item describes, as a crash may leave them."""
        files = [path for path in self.folder.glob("image-*") if _NAME.fullmatch(path.name)]
        if not files:
            return
        name = IMAGE_NAME
        with self._record.read() as db:
            kept = set(
                db.scalars(select(name).where(items.c.kind == "document", name.is_not(None)))
            )
        for path in files:
            if path.name not in kept and time.time() - path.stat().st_mtime >= grace_seconds:
                path.unlink(missing_ok=True)
