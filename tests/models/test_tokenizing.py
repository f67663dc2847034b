"""The ids are those that the tokenizers library gives with the whole vocabulary in memory."""

import shutil

import numpy as np
import pytest
import tokenizers
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import models, pre_tokenizers, processors

from everthread.config.errors import ModelError
from everthread.config.sections import RecallSettings
from everthread.models import onnx_model
from everthread.models.encoders import Embedder
from everthread.models.tokenizing import Tokenizer, write_tokenizer

NAME = RecallSettings().embedder
ODD = ["<s>", " <mask>", "<unk>", "＜s＞", " ", "\0", "▁", "\n", "the", "火山", "ключ", "🦉", "ﬁ"]
TEXTS = st.lists(st.sampled_from(ODD) | st.text(max_size=8), max_size=12).map("".join)


@pytest.fixture(scope="module")
def prepared():
    Embedder(NAME).embed(["tea"])
    return onnx_model.prepared_folder("embedder", NAME)


@pytest.fixture(scope="module")
def both(prepared):
    whole = tokenizers.Tokenizer.from_file(str(prepared / "tokenizer.json"))
    whole.no_padding()
    whole.no_truncation()
    return Tokenizer(onnx_model._loadable_copy(prepared), 10_000), whole


@given(parts=st.lists(TEXTS, min_size=1, max_size=2))
@example(parts=["Who has my spare key?", "Запасной ключ у Марты. 火山爆发了。"])
def test_a_vocabulary_on_disk_gives_the_same_ids(both, parts):
    (ours,), theirs = both[0].encode([parts]), both[1].encode(*parts)
    assert (ours.ids, ours.type_ids) == (theirs.ids, theirs.type_ids)


def test_another_kind_of_tokenizer_keeps_its_types_and_the_longer_text_is_cut(tmp_path):
    words = {word: key for key, word in enumerate(["[UNK]", "[CLS]", "[SEP]", "tea", "milk"])}
    whole = tokenizers.Tokenizer(models.WordPiece(words, unk_token="[UNK]"))
    whole.pre_tokenizer = pre_tokenizers.Whitespace()
    whole.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    whole.save(str(tmp_path / "source.json"))
    write_tokenizer(tmp_path / "source.json", tmp_path)
    (pair,) = Tokenizer(tmp_path, 7).encode([["tea", "milk " * 9]])
    assert pair.ids == [1, 3, 2, 4, 4, 4, 2]
    assert pair.type_ids == [0, 0, 0, 1, 1, 1, 1]


@pytest.mark.slow
def test_another_runtimes_copy_is_replaced_and_damage_is_noticed(prepared, tmp_path):
    folder = shutil.copytree(prepared, tmp_path / "model", ignore=shutil.ignore_patterns("runt*"))
    (folder / "runtime-0.1").mkdir()
    vectors = [onnx_model.OnnxModel(each).run(["tea"]) for each in (folder, prepared)]
    assert np.array_equal(*vectors)
    (copy,) = folder.glob("runtime-*")
    (copy / "weights").write_bytes(b"cut short")
    with pytest.raises(ModelError, match="damaged"):
        onnx_model._open("embedder", NAME, folder)
    assert not folder.exists()
