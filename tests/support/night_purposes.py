"""The background jobs of the night, and answers to them."""

import json
import re


def judges(**verdict_by_word):
    """A review that says yes, except of a proposal that holds one of the words."""

    def opinion(text):
        for word, verdict in verdict_by_word.items():
            if word in text:
                return {"verdict": verdict, "why": f"see {word}"}
        return {"verdict": "yes"}

    def answer(request):
        _, *parts = re.split(r"^(\d+)\. ", request["messages"][-1]["content"], flags=re.M)
        shown = zip(parts[::2], parts[1::2], strict=True)
        return json.dumps({"verdicts": [{"proposal": n, **opinion(text)} for n, text in shown]})

    return answer


PURPOSES = {
    "night_review": ("You check the changes that were proposed at night", judges()),
    "consolidate": ("You tidy a personal assistant's memory at night", '{"proposals": []}'),
    "skill": ("You write a skill for a personal assistant", '{"skills": []}'),
    "think": ("with a quiet moment while your owner is away", '{"moves": []}'),
}


def proposes(*proposals):
    """Each is (action, words that pick out its facts, other fields)."""
    from scripted import numbered_lines

    def answer(request):
        shown = [(int(n), text.partition(" (source:")[0]) for n, text in numbered_lines(request)]

        def number(word):
            return next((n for n, text in shown if word in text), 999)

        made = []
        for action, words, *more in proposals:
            each = {"action": action, "facts": list(map(number, words)), **dict(*more)}
            if action == "promote" and len(texts := each["text"].split(";")) == len(words):
                clauses = zip(texts, each.pop("facts"), strict=True)
                each["clauses"] = [{"text": text, "facts": [fact]} for text, fact in clauses]
                del each["text"]
            made.append(each)
        return json.dumps({"proposals": made})

    return answer


def promote(word, heading, text, **more):
    words = [word] if isinstance(word, str) else word
    return "promote", words, {"heading": heading, "text": text, **more}
