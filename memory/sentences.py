"""Cuts a message into sentences, also where its writer uses no capitals."""

import regex

# A full stop ends none after an initial, a title such as "Dr.", or the number of a list's entry.
# Plain characters are skipped in runs, since that test is slow.
_SENTENCE = regex.compile(
    r"\S(?:[^.!?…؟।。！？\n]*+[^\n])*?[^.!?…؟।。！？\n]*+"
    r"(?:(?<!\b(?:\p{Lu}|[DMS]ra?s?|Ms|St|e\.g|i\.e)|^[^\w\n]{0,8}\d{1,2})"
    r"[.!?…؟।]+[\"'”’»)*]*(?=\s)|[。！？]+|$)",
    regex.MULTILINE,
)


def sentence_spans(text: str) -> list[tuple[int, int]]:
    return [
        (each.start(), each.start() + len(each[0].rstrip())) for each in _SENTENCE.finditer(text)
    ]
