"""What a server's tool returned, as text."""

import base64
import json
from typing import TYPE_CHECKING, Any

from ...config.errors import InputError
from ..images.album import Album
from ..tool import ToolContext

if TYPE_CHECKING:
    from mcp.types import CallToolResult

RESULT_CHARS = 1_000_000


def text_of(result: "CallToolResult", context: ToolContext, album: Album, source: str) -> str:
    def text_in(block: Any) -> str:
        if block.type == "text":
            return block.text
        if block.type == "resource_link":
            return f"{block.name}: {block.uri}"
        if block.type == "resource":
            return getattr(block.resource, "text", f"[A binary resource: {block.resource.uri}]")
        if block.type != "image":
            return f"[Left out: {block.type}]"
        try:
            return album.send(context, base64.b64decode(block.data), f"It came from {source}.")
        except (InputError, ValueError):
            return "[An image that cannot be read]"

    text = "\n".join(map(text_in, result.content))
    if not text and result.structured_content is not None:
        text = json.dumps(result.structured_content, ensure_ascii=False)
    if len(text) > RESULT_CHARS:
        text = f"{text[:RESULT_CHARS]}\n[The rest was cut off.]"
    if result.is_error:
        raise InputError(text or "The tool failed.")
    return text or "Done."
