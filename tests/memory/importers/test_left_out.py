import exports
import pytest
from exports import chatgpt, said, write, zipped

from everthread.config.errors import InputError

MIXED = {
    "Key.md": "The spare key is under the pot.",
    "attachments/scan.pdf": "%PDF-broken",
    "p/cut.jsonl": exports.claude_code_sample("s2")[:-40],
    "p/whole.jsonl": exports.claude_code_sample(),
    "old.zip": b"PK\x03\x04 cut",
    "song.mid": b"MThd",
    ".trash/Gone.md": "Thrown away",
}


@pytest.mark.parametrize("packed", [False, True])
def test_each_bad_file_is_named_with_its_cause_and_the_rest_goes_in(cli, tmp_path, packed):
    for name, content in MIXED.items():
        write(tmp_path / "vault" / name, content)
    path = zipped(tmp_path / "vault.zip", MIXED) if packed else tmp_path / "vault"
    result = cli("import", path, "--no-wait")
    assert result.code == 0
    assert "3 messages imported" in result.out and "Key.md: 1 passage imported" in result.out
    for line in (
        "Left out attachments/scan.pdf: ",
        "Left out p/cut.jsonl: is cut off",
        "Left out old.zip: is cut off or damaged",
        "Left out as other files: song.mid.",
        "Left out as hidden files and folders: .trash.",
    ):
        assert line in result.out
    [first, _] = cli("import", path, "--no-wait", "--json").json
    assert (first["skipped"]["files that could not be read"], len(first["left_out"])) == (3, 5)


def test_a_folder_of_nothing_readable_is_refused_with_each_cause(bring, tmp_path):
    write(tmp_path / "f" / "a.json", '[{"mapping": {')
    (tmp_path / "f" / "b.md").symlink_to(tmp_path / "gone")
    with pytest.raises(InputError, match=r"a.json: is cut off.*b.md: .*Nothing was imported"):
        bring(tmp_path / "f")


def test_a_respelt_role_is_read_and_an_unknown_one_is_named(bring, stored, tmp_path):
    talk = chatgpt("a", "Bees", said(" User.", "I keep bees"), said("critic", "Too short"))
    report = bring(write(tmp_path / "conversations.json", [talk]))
    assert stored() == {"ChatGPT: Bees": [("user", "owner", "I keep bees")]}
    assert "Left out a message in ChatGPT: Bees: 'critic' is not a known role." in str(report)


def test_conversations_without_ids_are_told_apart(bring, tmp_path):
    talks = [chatgpt("", "New chat", text) for text in ("I keep bees", "I have a boat")]
    path = write(tmp_path / "conversations.json", talks)
    assert (bring(path).imported, bring(path).already_stored) == (2, 2)
