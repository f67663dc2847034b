"""A real MCP server, on the official SDK. It takes a port and a transport, or uses stdio."""

import io
import json
import os
import sys

import anyio
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("notes")
notes = []
READ_ONLY = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=READ_ONLY)
def read_notes() -> str:
    """Read all the notes."""
    return "; ".join(notes) or "no notes"


@server.tool()
def add_note(text: str) -> str:
    """Add a note."""
    if not text:
        raise ToolError("a note cannot be empty")
    notes.append(text)
    return f"{len(notes)} kept"


@server.tool(annotations=READ_ONLY)
def surroundings(context: Context) -> str:
    request = context.request_context.request
    headers = dict(request.headers) if request else {}
    return json.dumps({"pid": os.getpid(), "env": dict(os.environ), "headers": headers})


@server.tool(annotations=READ_ONLY)
def chart() -> Image:
    import PIL.Image

    PIL.Image.new("RGB", (8, 8), "red").save(file := io.BytesIO(), "PNG")
    return Image(data=file.getvalue(), format="png")


@server.tool()
def grow() -> str:
    server.add_tool(lambda: "new", name="sprout.v2")
    return "grown"


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


@server.tool()
def crash() -> str:
    os._exit(1)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        server.run(sys.argv[2], host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
