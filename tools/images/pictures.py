"""Makes an image fit to keep and to show a model."""

import io
import re
import warnings
from dataclasses import dataclass

from ...config.errors import InputError

PIXELS = 60_000_000
LONGEST_SIDE = 2_048

_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0"
    rb"|....ftyp(?:avif|heic|heix|mif1)",
    re.DOTALL,
)
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "TIFF", "BMP", "AVIF")
_LARGEST_PNG = 3_500_000  # Encoded, it stays under the 5 MB that the strictest provider takes.


@dataclass(frozen=True)
class Picture:
    data: bytes
    suffix: str


def is_image(data: bytes) -> bool:
    return bool(_SIGNATURE.match(data))


def picture_of(data: bytes) -> Picture:
    """Upright, of a sane size, and without the place and camera that a photo may name."""
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
        is_photo = image.format in ("JPEG", "MPO")
        image.draft(None, (LONGEST_SIDE, LONGEST_SIDE))
        if image.width * image.height > PIXELS:
            raise Image.DecompressionBombError
        image = ImageOps.exif_transpose(image)
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    except Image.DecompressionBombError:
        raise InputError(f"It has more than {PIXELS // 10**6} million pixels.") from None
    except (OSError, ValueError, SyntaxError):
        raise InputError("It is damaged, or a rare kind of image. Use JPEG or PNG.") from None
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    image.info.clear()
    if not is_photo:
        image.save(file := io.BytesIO(), "PNG")
        if file.tell() <= _LARGEST_PNG:
            return Picture(file.getvalue(), ".png")
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    flat.save(file := io.BytesIO(), "JPEG", quality=88)
    return Picture(file.getvalue(), ".jpg")
