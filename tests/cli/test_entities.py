import pytest
from helpers import write_history


@pytest.fixture(autouse=True)
def imported(cli, tmp_path):
    texts = ["Anna Smirnova joined Miro.", "Вчера звонила Аня.", "Lunch with Kuzya \x1b[2J."]
    assert cli("import", write_history(tmp_path / "chat.jsonl", *texts)).code == 0


def test_an_import_alone_makes_entities(cli):
    assert [each["name"] for each in cli("entities", "--json").json] == [
        "Anna Smirnova",
        "Miro",
        "Kuzya",
    ]
    assert [each["aliases"] for each in cli("entities", "list", "anya", "--json").json] == [["Аня"]]


def test_show_gives_ties_and_mentions_and_no_escape_codes(cli):
    shown = cli("entities", "show", "Аня").out
    assert all(text in shown for text in ("Miro", "Вчера звонила Аня.", "newest of 2"))
    assert cli("entities", "show", "e1", "--json").json["ties"][0]["strength"] == 1
    assert "\x1b" not in cli("entities", "show", "Kuzya").out


def test_a_merge_can_be_split_again(cli):
    assert "Kuzya" in cli("entities", "merge", "Kuzya", "Anna", "--json").json["aliases"]
    rest, parted = cli("entities", "split", "Anna", "Kuzya", "--json").json
    assert (rest["aliases"], parted["name"]) == (["Аня"], "Kuzya")


def test_a_mistake_is_one_line(cli):
    for arguments, advice in [
        (["show", "Zed"], "entities list"),
        (["show", "e99999999999999999999999"], "entities list"),
        (["merge", "Аня", "Anna Smirnova"], "already"),
        (["split", "Anna"], "names or the items"),
        (["split", "Anna", "Miro"], "Its names are"),
        (["split", "Miro", "Miro"], "all of the entity"),
        (["split", "Anna", "--item", "3"], "does not mention"),
    ]:
        result = cli("entities", *arguments)
        assert result.code != 0
        (line,) = result.err.splitlines()
        assert advice in line


def test_merges_and_splits_are_undone_one_by_one(cli):
    def listed():
        return cli("entities", "--json").json

    before = listed()
    cli("entities", "merge", "Kuzya", "Anna")
    merged = listed()
    cli("entities", "split", "Anna", "--item", "1")
    assert listed() != merged
    assert cli("entities", "undo", "Kuzya").out == "The split is undone.\n"
    assert listed() == merged
    cli("entities", "undo", "Kuzya")
    assert listed() == before
    assert "no merge or split" in cli("entities", "undo", "Kuzya").err
