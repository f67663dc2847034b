"""The web reader and the fact check, and answers to them."""

import json
import re


def _task(request):
    return request["messages"][1]["content"]


def trusting_check(request):
    """Accepts a proposed wording, and finds no fact of its own."""
    task = _task(request)
    proposed = re.search(r"^The proposed wording: (.*)$", task, re.M)
    return states(proposed[1]) if proposed else states()


def states(*facts):
    return json.dumps({"facts": [{"text": each, "since": None} for each in facts]})


PURPOSES = {
    "read": ("You do web research for a personal assistant", "Nothing needs looking up."),
    "verify": ("You check what an owner has told", trusting_check),
    "supersede": ("takes the place of an old one", '{"verdicts": [{"replaces": true}]}'),
}
