"""The web reader and the checks of a fact, and answers to them."""

import json
import re

_CLAIM = re.compile(r"^Claim (\d+), line (\d+), (worded: |no wording(?:, points at: )?)(.*)$", re.M)


def trusting_check(request, extract=None):
    """Accepts any wording. With none, it gives what `extract` finds in those words of that line."""
    verdicts, found = [], None
    for number, line, how, words in _CLAIM.findall(request["messages"][1]["content"]):
        verdict = {"claim": int(number), "verdict": "yes"}
        if how != "worded: ":
            found = _facts_of(extract, request) if found is None else found
            same = [each for each in found if _cites(each, line, words)]
            verdict |= same[0] if same else {"verdict": "no"}
            found = [each for each in found if each not in same[:1]]
        verdicts.append(verdict)
    return json.dumps({"verdicts": verdicts})


def _facts_of(extract, request):
    answer = extract(request) if callable(extract) else extract
    try:
        return json.loads(answer)["facts"]
    except (TypeError, ValueError):
        return []


def _cites(fact, line, words):
    evidence = fact.get("evidence", "")
    return str(fact.get("source")) == line and (words in evidence or evidence in words)


def rules(*verdicts):
    """The check's verdict on each claim in turn."""
    return json.dumps(
        {"verdicts": [{"claim": n, "verdict": each} for n, each in enumerate(verdicts, 1)]}
    )


def states(*facts):
    """The check's yes to each claim in turn, with its own wording. With none, a no."""
    agreed = [{"claim": n, "verdict": "yes", "text": each} for n, each in enumerate(facts, 1)]
    return json.dumps({"verdicts": agreed}) if facts else rules("no")


PURPOSES = {
    "read": ("You do web research for a personal assistant", "Nothing needs looking up."),
    "verify": ("You check what an owner has told", trusting_check),
    "mend": ("You mend facts that were proposed", '{"mended": []}'),
    "supersede": ("takes the place of an old one", '{"verdicts": [{"replaces": true}]}'),
}
