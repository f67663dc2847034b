import io
import json
import zipfile
from datetime import UTC

import exports
import pytest
from exports import write, zipped
from hypothesis import example, given
from hypothesis import strategies as st

from everthread.config.errors import InputError
from everthread.memory.importers import json_stream
from everthread.memory.importers.base import ImportOptions
from everthread.memory.importers.formats import importer_for
from everthread.memory.importers.input_files import InputFile
from everthread.memory.importers.json_stream import JsonStream

GOOD = {"conversations.json": exports.chatgpt_sample()}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=8,
)


def changed(path, change):
    return write(path, change(bytearray(zipped(path, GOOD).read_bytes())))


def encrypted(data):
    data[data.index(b"PK\x01\x02") + 8] |= 1
    return data


def nested(path):
    for _ in range(3):
        zipped(path, {"inner.zip": path.read_bytes()} if path.exists() else GOOD)


def bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("conversations.json", b" " * 51_000_000)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: changed(path, lambda data: data[:300]), "cut off"),
        (lambda path: changed(path, lambda data: data[:99] + bytes(9) + data[108:]), "damaged"),
        (lambda path: changed(path, encrypted), "encrypted"),
        (lambda path: zipped(path, {"../escape.md": "x"}), "leads out"),
        (lambda path: zipped(path, {"C:\\escape.md": "x"}), "leads out"),
        (lambda path: zipped(path, {"photo.jpg": "x"}), "holds no history"),
        (nested, "inside 2 other archives"),
        (bomb, "300 times its size"),
        (lambda path: write(path, {"data_files": [{"export_url": "x"}]}), "manifest.*download"),
        (lambda path: write(path, {"name": "a package"}), "is not an export of ChatGPT"),
        (lambda path: write(path, '[{"mapping": ' + "[" * 200_000), "nested too deeply"),
        (lambda path: write(path, '[{"mapping": {}}\n{}]'), "line 2: it is not valid JSON"),
        (lambda path: write(path, [{"mapping": {"a": {"message": {"x": 1}}}}]), "no 'author'"),
        (lambda path: write(path, "15/03/24, 10:00 - Bo: Привет".encode("cp1251")), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line_that_names_the_cause(bring, stored, tmp_path, make, cause):
    make(tmp_path / "bad")
    with pytest.raises(InputError, match=f"bad.*{cause}.*Nothing was imported.$"):
        bring(zipped(tmp_path / "good.zip", GOOD), tmp_path / "bad")
    assert stored() == {}


def test_an_endless_record_is_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr(json_stream, "_CHUNK_CHARS", 100)
    monkeypatch.setattr(json_stream, "VALUE_CHARS", 1000)
    file = io.StringIO('["' + "x" * 100_000)
    with pytest.raises(InputError, match="longer than 1,000"):
        list(JsonStream(file, "f").records())
    assert file.tell() < 2000


@given(st.lists(VALUES, max_size=4), st.integers(1, 90), st.booleans())
@example([1.5373799282494182e16, -1e-07, float("-inf"), {"a": [2.5e-30, None]}, "😀\\"], 1, True)
def test_json_reads_the_same_wherever_a_chunk_ends(monkeypatch, values, chunk, escaped):
    monkeypatch.setattr(json_stream, "_CHUNK_CHARS", chunk)
    text = json.dumps(values, ensure_ascii=escaped)
    assert list(JsonStream(io.StringIO(text), "f").records()) == values
    for end in range(1, len(text)):
        with pytest.raises(InputError, match="cut off"):
            list(JsonStream(io.StringIO(text[:end]), "f").records())


@pytest.mark.parametrize("number", ["1.", "1.5e", "1.5E+", "-2e-"])
def test_half_a_number_is_never_given_as_a_value(number):
    stream = JsonStream(io.StringIO(f'{{"id": {number}'), "f")
    assert next(stream.keys()) == "id"
    with pytest.raises(InputError, match="cut off"):
        stream.value()


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    return [place for key in keys for place in [(value, key), *places(value[key])]]


@pytest.mark.parametrize("sample", ["chatgpt", "claude", "openai", "telegram"])
@given(st.data(), VALUES)
def test_any_value_in_any_field_is_read_or_refused(tmp_path, sample, data, value):
    content = getattr(exports, f"{sample}_sample")()
    holder, key = (found := places(content))[data.draw(st.integers(0, len(found) - 1))]
    holder[key] = value
    entry = InputFile.at(write(tmp_path / "export.json", content))
    try:
        reader = importer_for(entry)
        for line in reader(entry, ImportOptions(UTC)) if reader else ():
            assert (line.text + line.speaker + line.id + line.thread).encode() and line.time.tzinfo
    except InputError as error:
        assert str(error).endswith("Nothing was imported.")
