"""Turns texts into an encoder's token ids, with a large vocabulary left on disk.

The tokenizers library needs 250 MB and half a second for the 250,000 pieces of a multilingual
model. A word can only be made of pieces that occur in it, so giving the library just those pieces
yields the same ids.
"""

import json
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_TOKENIZER, _VOCABULARY, _ABOUT = "tokenizer.json", "vocabulary.db", "vocabulary.json"
_WORD_ID = 0
# One row, since fetching each of many would wait for Python's lock while other threads work.
_ENTRIES = "SELECT group_concat(entry) FROM json_each(?) CROSS JOIN pieces ON piece = value"


@dataclass(frozen=True)
class Tokens:
    ids: list[int]
    type_ids: list[int]


def write_tokenizer(source: Path, folder: Path) -> None:
    """Store a `tokenizer.json` for `Tokenizer`. A unigram model's vocabulary goes to a database."""
    described = json.loads(source.read_bytes()) | {"padding": None, "truncation": None}
    model = described["model"]
    if model.get("type") == "Unigram" and not model.get("byte_fallback"):
        rows = [(piece, score, key) for key, (piece, score) in enumerate(model["vocab"])]
        with closing(sqlite3.connect(folder / _VOCABULARY)) as db, db:
            db.execute("CREATE TABLE pieces (piece TEXT PRIMARY KEY, entry TEXT) WITHOUT ROWID")
            entries = ((row[0], json.dumps(row)) for row in rows)
            db.executemany("INSERT OR REPLACE INTO pieces VALUES (?, ?)", entries)
        about = {
            # The price of an unknown character is set by the lowest score.
            "always": [rows[model["unk_id"]], min(rows, key=lambda row: row[1])],
            "longest": max(len(piece) for piece, _, _ in rows),
            "added": {each["content"]: each["id"] for each in described["added_tokens"]},
        }
        (folder / _ABOUT).write_text(json.dumps(about), encoding="utf-8")
        # With no pieces, each word comes back whole, as one unknown token.
        model |= {"vocab": [["\0", 0.0]], "unk_id": _WORD_ID}
    (folder / _TOKENIZER).write_text(json.dumps(described), encoding="utf-8")


class _Vocabulary:
    """A unigram model's pieces, read from disk as words need them."""

    def __init__(self, folder: Path) -> None:
        about = json.loads((folder / _ABOUT).read_bytes())
        self.added: dict[str, int] = about["added"]
        self._always, self._longest = about["always"], about["longest"]
        address = f"{(folder / _VOCABULARY).absolute().as_uri()}?immutable=1"
        self._db = sqlite3.connect(address, uri=True, check_same_thread=False)
        self._lock = threading.Lock()
        weakref.finalize(self, self._db.close)
        self.split(["."])  # A damaged file is noticed while the model loads.

    def split(self, words: Iterable[str]) -> dict[str, list[int]]:
        """The ids of each word's pieces."""
        from tokenizers.models import Unigram

        words = set(words)
        possible = {
            word[start:stop]
            for word in words
            for start in range(len(word))
            for stop in range(start + 1, min(start + self._longest, len(word)) + 1)
        }
        asked = json.dumps(list(possible), ensure_ascii=False)
        with self._lock:
            (found,) = self._db.execute(_ENTRIES, [asked]).fetchone()
        rows = self._always + json.loads(f"[{found or ''}]")
        model: Any = Unigram([(piece, score) for piece, score, _ in rows], 0, False)
        return {word: [rows[token.id][2] for token in model.tokenize(word)] for word in words}


class Tokenizer:
    """Reads a folder that `write_tokenizer` has filled."""

    def __init__(self, folder: Path, max_tokens: int) -> None:
        import tokenizers

        self._library: Any = tokenizers.Tokenizer.from_file(str(folder / _TOKENIZER))
        self._vocabulary = _Vocabulary(folder) if (folder / _ABOUT).exists() else None
        self._max_tokens = max_tokens
        self._layouts = {count: self._layout(count) for count in (1, 2)}

    def encode(self, inputs: Sequence[Sequence[str]]) -> list[Tokens]:
        """Each input is one text or two. Together they are cut to the model's length."""
        texts = list({text: None for parts in inputs for text in parts})
        ids = dict(zip(texts, self._ids(texts), strict=True))
        return [self._joined([ids[text].copy() for text in parts]) for parts in inputs]

    def _ids(self, texts: list[str]) -> list[list[int]]:
        encodings = [self._library.encode(text, add_special_tokens=False) for text in texts]
        if not self._vocabulary:
            return [each.ids for each in encodings]
        tokens = [list(zip(each.ids, each.tokens, strict=True)) for each in encodings]
        words = (word for each in tokens for key, word in each if key == _WORD_ID)
        pieces, added = self._vocabulary.split(words), self._vocabulary.added

        def ids_of(key: int, word: str) -> list[int]:
            return pieces[word] if key == _WORD_ID else [added[self._library.id_to_token(key)]]

        return [[key for token in each for key in ids_of(*token)] for each in tokens]

    def _layout(self, count: int) -> list[tuple[int | None, int]]:
        """The id and type of each special token around so many texts. A text's id is None."""
        samples = [self._library.encode("a", add_special_tokens=False) for _ in range(count)]
        for sample in samples:
            sample.truncate(1)
        whole = self._library.post_process(*samples)
        places = zip(whole.special_tokens_mask, whole.ids, whole.type_ids, strict=True)
        return [(key if is_special else None, kind) for is_special, key, kind in places]

    def _joined(self, parts: list[list[int]]) -> Tokens:
        layout = self._layouts[len(parts)]
        room = self._max_tokens - (len(layout) - len(parts))
        for waiting, part in zip((len(parts), 1), sorted(parts, key=len), strict=False):
            del part[room // waiting :]
            room -= len(part)
        joined, remaining = Tokens([], []), iter(parts)
        for key, kind in layout:
            ids = next(remaining) if key is None else [key]
            joined.ids.extend(ids)
            joined.type_ids.extend([kind] * len(ids))
        return joined
