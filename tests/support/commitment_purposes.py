"""The judging of commitments, and answers to it."""

import json
import re

PURPOSES = {"commitments": ("You keep the commitments of", '{"commitments": []}')}


def flags(*words):
    """An extraction answer that flags the lines that hold any of these words."""
    from scripted import numbered_lines

    def answer(request):
        lines = [int(n) for n, line in numbered_lines(request) if any(w in line for w in words)]
        return json.dumps({"facts": [], "commitments": lines})

    return answer


def judges(*commitments):
    """Each is (who, what, changes), and a change is (evidence, state) or (evidence, state, due).

    It answers only for the lines that it is shown, and takes one for known if `what` is listed.
    """
    from scripted import content_of, numbered_lines

    def answer(request):
        task, found = content_of(request["messages"][-1]), []
        for who, what, changes in commitments:
            known = re.search(rf"^#(\d+) .*{re.escape(what)}", task, re.M)
            shown = [
                {"source": n, "evidence": evidence, "state": state, "due": next(iter(due), None)}
                for n, line in numbered_lines(request)
                for evidence, state, *due in changes
                if evidence in line
            ]
            if shown:
                found.append(
                    {"known": known and int(known[1]), "who": who, "what": what, "changes": shown}
                )
        return json.dumps({"commitments": found})

    return answer
