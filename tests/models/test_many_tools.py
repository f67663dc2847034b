"""Tools past the budget, and loose schemas, against servers that refuse what their providers do."""

import json

from toolkit import call

from everthread.tools.tool import Tool

LOOSE = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "definitions": {"size": {"enum": [1, 2]}},
    "anyOf": [{"required": ["tags"]}, {"required": ["size"]}],
    "required": ["gone"],
    "properties": {
        "tags": {"type": "array"},
        "size": {"$ref": "#/definitions/size"},
        "due": {"type": ["string", "null"], "format": "date"},
        "fields": {"type": "object", "additionalProperties": True},
        "rows": {"type": "array", "items": {"type": "object"}},
        "mode": {"const": "fast"},
        "anything": True,
    },
}


def test_a_found_tool_runs_and_the_requests_tools_stand_still(server, talk_to):
    got = []

    async def run(_, arguments):
        got.append(arguments)
        return "Done."

    agent = talk_to(server)
    agent.add_tool(Tool("loose", "Takes much.", LOOSE, run))
    agent.add_tool(Tool("plain", "", {}, run))
    for number in range(145):
        agent.add_tool(Tool(f"page_{number}", "Turn to it.", LOOSE, run, "read", source="a book"))
    found = call("tool_run", name="page_144", arguments='{"size": "2", "tags": null}')
    server.will(call("tool_search", query="page_144"), found, "Turned.")
    assert [agent.ask(text).text for text in ("Turn the page", "Thanks")] == ["Turned.", "Noted."]
    assert got == [{"size": 2}] and server.refusals == []
    assert {"loose", "plain", "tool_run"} < set(server.asked()[0].tool_names)
    assert len({json.dumps(each["tools"]) for each in server.asked()}) == 1
