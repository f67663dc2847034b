"""Has a vision model put an image into words."""

import asyncio
from pathlib import Path

from ...config.errors import ModelError
from ...config.settings import Settings
from ...models.chat import Meter, Request, image_part
from ...models.registry import remote_model
from ...models.tiers import Tier, endpoint_of, is_configured

_INSTRUCTIONS = Path(__file__).with_name("describe.md")
_ADVICE = "Set images.vision.name to a model that takes images."


def uses_main_model(settings: Settings) -> bool:
    return not settings.images.vision.model_fields_set


async def describe(path: Path, settings: Settings, main: Tier, meter: Meter) -> str:
    if uses_main_model(settings) and not is_configured(settings.model):
        raise ModelError(f"The local model cannot see. {_ADVICE}")
    request = await asyncio.to_thread(_request, path)
    # A tier of its own, so that a refused image does not shrink the main one's context.
    if uses_main_model(settings):
        try:
            return (await Tier(main.models, meter).complete(request, "vision")).text
        except ModelError as error:
            raise ModelError(f"{error} {_ADVICE}") from None
    model = await asyncio.to_thread(remote_model, endpoint_of(settings.images.vision, settings))
    try:
        return (await Tier([model], meter).complete(request, "vision")).text
    finally:
        await model.close()


def _request(path: Path) -> Request:
    parts = [{"type": "text", "text": "Describe this image."}, image_part(path)]
    instructions = {"role": "system", "content": _INSTRUCTIONS.read_text(encoding="utf-8")}
    return Request([instructions, {"role": "user", "content": parts}], needs_images=True)
