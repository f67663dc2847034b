"""The images that an agent keeps. Each file lasts as long as the item that describes it."""

import io
import re
import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from ...config.errors import InputError
from ...memory.reading.pictures import open_picture, upright
from ...record.database import Record
from ...record.details import DocumentDetail
from ...record.items import IMAGE_NAME, load_items
from ...record.schema import items, submission_files
from ...record.storing import Draft, store
from ..tool import ToolContext

LONGEST_SIDE = 2_048

_LARGEST_PNG = 3_500_000  # Encoded, it stays under the 5 MB that the strictest provider takes.
_NAME = re.compile(r"image-[0-9a-f]{12}\.(?:png|jpg)")
# An attachment's file is written before its item, with a model's answer in between.
_UNCLAIMED_SECONDS = 3_600


class ImageStore:
    def __init__(self, folder: Path, record: Record) -> None:
        self.folder, self._record = folder, record

    def keep(self, data: bytes) -> Path:
        """Write an image. The item that describes it must have the file's name as `kept`."""
        image = normalize_image(data)
        return self._write(self._new_path(image), image)

    def _new_path(self, image: "EncodedImage") -> Path:
        return self.folder / f"image-{secrets.token_hex(6)}{image.suffix}"

    def _write(self, path: Path, image: "EncodedImage") -> Path:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        path.write_bytes(image.data)
        return path

    def find(self, name: str) -> Path:
        if not (_NAME.fullmatch(name) and (self.folder / name).is_file()):
            raise InputError(
                f"No image is kept as {name!r}. Names look like image-0a1b2c3d4e5f.png."
            )
        return self.folder / name

    def send(self, context: ToolContext, data: bytes, about: str) -> str:
        """Keep a tool's image, remember it as text, and have it sent with the reply."""
        image = normalize_image(data)
        path, run = self._new_path(image), context.run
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
        context.files.append(self._write(path, image))  # After its item, so that no sweep takes it.
        return f"The image {path.name} will be sent with your reply."

    def erase(self, item_ids: Collection[int]) -> None:
        with self._record.read() as db:
            found = load_items(db, item_ids).values()
        for item in found:
            if (name := DocumentDetail.of(item.detail).kept) and _NAME.fullmatch(name):
                (self.folder / name).unlink(missing_ok=True)

    def sweep(self) -> None:
        """Delete the images that no item describes, as a deleted thread or a crash leaves them."""
        files = [path for path in self.folder.glob("image-*") if _NAME.fullmatch(path.name)]
        if not files:
            return
        with self._record.read() as db:
            is_any_arriving = db.scalar(select(submission_files.c.submission_id).limit(1))
            is_kept = (items.c.kind == "document", IMAGE_NAME.is_not(None))
            kept = set(db.scalars(select(IMAGE_NAME).where(*is_kept)))
        for path in files:
            is_new = time.time() - path.stat().st_mtime < _UNCLAIMED_SECONDS
            if path.name not in kept and not (is_new and is_any_arriving):
                path.unlink(missing_ok=True)


@dataclass(frozen=True)
class EncodedImage:
    data: bytes
    suffix: str


def normalize_image(data: bytes) -> EncodedImage:
    """The image upright, of a sane size, and without the place and camera that a photo may name."""
    from PIL import Image

    image = open_picture(data)
    is_photo = image.format in ("JPEG", "MPO", "HEIF")
    image.draft(None, (LONGEST_SIDE, LONGEST_SIDE))
    image = upright(image)
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    image.info.clear()
    if not is_photo:
        image.save(file := io.BytesIO(), "PNG")
        if file.tell() <= _LARGEST_PNG:
            return EncodedImage(file.getvalue(), ".png")
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    flat.save(file := io.BytesIO(), "JPEG", quality=88)
    return EncodedImage(file.getvalue(), ".jpg")
