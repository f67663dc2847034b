"""Describes images, and makes and edits them on Gemini or an OpenAI-compatible server."""

import asyncio
import base64
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ...config.errors import InputError, ModelError, one_line
from ...config.models import Endpoint
from ...config.sections import Served
from ...config.settings import Settings
from ...models.chat import Meter, Request, Usage, image_part
from ...models.providers import api_of, cost_of
from ...models.registry import model_class, remote_model
from ...models.served import client_of
from ...models.tiers import Tier, endpoint_of, is_configured
from ...record.spending.shares import IMAGES
from ..tool import Tool, ToolContext
from ..web.addresses import AddressFilter
from ..web.download import download
from .store import ImageStore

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


SOURCE_IMAGES = 8


@dataclass(frozen=True)
class ImageTools:
    settings: Settings
    store: ImageStore

    def tool(self) -> Tool:
        # Like a search, it goes only to a server that the owner chose.
        return Tool.of(
            self.image_create, risk="contained", external=False, category="making images"
        )

    async def image_create(
        self, context: ToolContext, prompt: str, edit: tuple[str, ...] = (), size: str = ""
    ) -> str:
        """Make an image for the owner. To change or combine kept images, put their names in edit.

        size is optional, such as 1536x1024.
        """
        if len(edit) > SOURCE_IMAGES:
            raise InputError(f"At most {SOURCE_IMAGES} images can be combined.")
        sources = [self.store.find(name) for name in edit]
        endpoint = endpoint_of(self.settings.images, self.settings)
        # Imagen has no `generateContent`, but Google's compatible layer serves it.
        is_gemini = api_of(endpoint) == "gemini" and "imagen" not in (endpoint.name or "")
        make = self._on_gemini if is_gemini else self._on_openai
        data = await make(context, endpoint, prompt, sources, size)
        origin = f"Made from {', '.join(edit)}" if edit else "Made"
        about = f"{origin} for the request: {prompt}"
        return await asyncio.to_thread(self.store.send, context, data, about)

    async def _on_gemini(
        self, context: ToolContext, endpoint: Endpoint, prompt: str, sources: list[Path], size: str
    ) -> bytes:
        await asyncio.to_thread(model_class, endpoint)  # Its import would hold up the loop.
        from ...models.apis.gemini import make_image

        estimate = Usage(endpoint.name or "", 0, 0, reported=False)
        async with context.memory.usage.spending(IMAGES, estimate) as charge:
            made, usage = await make_image(endpoint, prompt, sources, size)
            charge.usage = replace(usage, cost=await asyncio.to_thread(cost_of, usage, endpoint))
        if isinstance(made, str):
            raise ModelError(f"Gemini made no image: {one_line(made)}")
        return made

    async def _on_openai(
        self, context: ToolContext, endpoint: Endpoint, prompt: str, sources: list[Path], size: str
    ) -> bytes:
        served = Served(name=endpoint.name, base_url=endpoint.base_url, api_key=endpoint.api_key)
        options: Any = {"model": served.name, "prompt": prompt, **({"size": size} if size else {})}
        estimate = Usage(served.name or "", 0, 0, reported=False)
        async with (
            context.memory.usage.spending(IMAGES, estimate) as charge,
            client_of(served, "images") as client,
        ):
            if sources:
                image = sources if len(sources) > 1 else sources[0]
                made = await client.images.edit(image=image, **options)
            else:
                made = await client.images.generate(**options)
            charge.usage = await asyncio.to_thread(_usage_of, made, estimate, endpoint)
        return await self._image_in(made, served)

    async def _image_in(self, answer: Any, served: Served) -> bytes:
        try:
            image = answer.data[0]
            if image.b64_json:
                return base64.b64decode(image.b64_json)
            # A link may lead to the owner's own server, but to no other private address.
            is_own = urlsplit(image.url)[:2] == urlsplit(served.base_url or "")[:2]
        except (AttributeError, IndexError, TypeError, ValueError):
            raise ModelError("The images server sent no image.") from None
        allowed = None if is_own else AddressFilter(self.settings.search.private_networks)
        fetched = await download(image.url or "", allowed)
        if fetched.status != 200:
            raise ModelError(f"The link to the image answered {fetched.status}.")
        return fetched.body


def _usage_of(answer: Any, estimate: Usage, endpoint: Endpoint) -> Usage:
    """An image's usage. Only some servers count its tokens, without which it has no price."""
    counts = getattr(answer, "usage", None)
    given, made = getattr(counts, "input_tokens", None), getattr(counts, "output_tokens", None)
    if not (isinstance(given, int) and isinstance(made, int)):
        return estimate
    usage = Usage(estimate.model, given, made)
    return replace(usage, cost=cost_of(usage, endpoint))
