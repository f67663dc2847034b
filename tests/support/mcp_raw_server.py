"""An MCP server with no SDK to keep it right. It lists the tools of a JSON file, 50 to a page, and
answers a call with the arguments that it got."""

import json
import sys
from pathlib import Path


def result_of(method, params):
    if method == "initialize":
        info = {"name": "raw", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        tools = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
        stop = int(params.get("cursor") or 0) + 50
        more = {"nextCursor": str(stop)} if stop < len(tools) else {}
        return {"tools": tools[stop - 50 : stop], **more}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": json.dumps(params.get("arguments"))}]}
    return None


for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        result = result_of(request["method"], request.get("params") or {})
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        answer = {"result": result} if result else unknown
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
