"""The shelf's background jobs, for the scripted server."""

import json
import re


def said_in(request):
    return re.findall(r"^(\d+)\. \[[^\]]*\] [^:]*: (.*)$", request["messages"][-1]["content"], re.M)


def one_topic(request):
    words = " ".join(said_in(request)[0][1].split()[:8])
    return json.dumps({"topics": [{"start": 1, "quote": words, "title": words, "summary": words}]})


def plain_episode(request):
    words = " ".join(said_in(request)[0][1].split()[:30])
    rest = ("Done", "Decided", "Rejected", "Errors", "Open")
    return f"# {words[:40]}\n## Digest\n{words}\n" + "".join(f"## {n}\nNothing.\n" for n in rest)


PURPOSES = {
    "slice": ("You cut a conversation into topics", one_topic),
    "episode": ("You write an episode", plain_episode),
}
