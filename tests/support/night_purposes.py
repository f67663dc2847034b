"""The background jobs of the night, and answers to them."""

import json

PURPOSES = {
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

        made = [
            {"action": action, "facts": list(map(number, words)), **dict(*more)}
            for action, words, *more in proposals
        ]
        return json.dumps({"proposals": made})

    return answer


def promote(word, heading, text, **more):
    words = [word] if isinstance(word, str) else word
    return "promote", words, {"heading": heading, "text": text, **more}
