import shutil
import sqlite3
from contextlib import closing

import pytest
from helpers import EXAMPLE, write_history


def test_recall_prints_hits_as_the_contract_says(cli):
    cli("import", EXAMPLE)
    (hit,) = cli("recall", "Who has my spare key?", "--limit", 1, "--json").json
    assert {
        key: hit[key] for key in ("kind", "time", "speaker", "thread", "external_id", "sources")
    } == {
        "kind": "message",
        "time": "2025-02-03T18:42:00+00:00",
        "speaker": "user",
        "thread": "example",
        "external_id": "m3",
        "sources": [hit["id"]],
    }
    assert (hit["arms"]["keyword"], hit["arms"]["semantic"]) == (1, 1)
    assert "keyword #1" in cli("recall", "spare key", "--explain").out


def test_since_and_until_take_in_the_whole_day(cli):
    cli("import", EXAMPLE)
    hits = cli(
        "recall",
        "marathon",
        "--since",
        "2025-06-09",
        "--until",
        "2025-06-09",
        "--limit",
        9,
        "--json",
    ).json
    assert sorted(hit["external_id"] for hit in hits) == ["m13", "m14"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["import", "absent.jsonl"],
        ["recall", "x", "--since", "someday"],
        ["recall", "x", "--limit", "0"],
        ["recall", "x", "--nope"],
        ["ask", ""],
        ["ask", "x", "--thread", " "],
        ["retry"],
        ["trace"],
        ["threads", "fork", "absent", "new"],
        ["personalities", "show", "absent"],
        ["personalities", "edit"],
        ["setup"],
        ["setup", "--provider", "openai"],
    ],
    ids=" ".join,
)
def test_a_mistake_is_one_line_and_a_failing_exit(cli, model, arguments):
    result = cli(*arguments)
    assert (result.code > 0, result.out, result.err.count("\n")) == (True, "", 1)


def test_stored_text_cannot_drive_the_terminal(cli, tmp_path):
    cli("import", write_history(tmp_path / "h.jsonl", "title \x1b]0;owned\x07 [bold]x[/bold]"))
    assert "title ]0;owned [bold]x[/bold]" in cli("recall", "title").out


def test_setup_tries_the_key_before_it_saves_it(cli, new_model, home):
    server = new_model()
    server.key = "right"
    command = ("setup", "--provider", "llama.cpp", "--base-url", server.url, "--key-stdin")
    assert "refused the API key" in cli(*command, stdin="wrong\n").err
    assert not (home / "config.toml").exists()
    assert cli(*command, stdin="right\n").code == 0
    assert cli("config", "get", "model.context_tokens", "--json").json == 64_000
    assert cli("ask", "-", stdin="From a pipe").out == "Noted.\n"
    assert cli("usage", "--json").json[0]["calls"] == 1


def test_doctor_makes_no_home(cli, home):
    assert (cli("doctor").code, home.exists()) == (0, False)


def execute(statement):
    def damage(home):
        with closing(sqlite3.connect(home / "record.db")) as db, db:
            db.execute(statement)

    return damage


def cut_chroma_short(home):
    for path in (home / "chroma").rglob("*.bin"):
        path.write_bytes(path.read_bytes()[:50])


@pytest.mark.parametrize(
    "damage",
    [execute("DROP TABLE keywords"), execute("DELETE FROM vectors"), cut_chroma_short],
    ids=["keywords", "vectors", "chroma"],
)
def test_doctor_finds_damage_without_touching_it_and_reindex_mends_it(cli, home, damage):
    def contents():
        return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}

    cli("import", EXAMPLE)
    hits = cli("recall", "spare key", "--json").json
    assert cli("doctor").code == 0
    damage(home)
    before = contents()
    assert cli("doctor").code == 1
    assert contents() == before
    assert (cli("reindex").code, cli("doctor").code) == (0, 0)
    assert [hit["id"] for hit in cli("recall", "spare key", "--json").json][:1] == [hits[0]["id"]]


def test_a_home_works_after_it_is_moved(cli, home, tmp_path):
    cli("import", EXAMPLE)
    shutil.move(home, tmp_path / "moved")
    assert "Marta" in cli("--home", tmp_path / "moved", "recall", "spare key").out


def test_the_demo_remembers_and_keeps_nothing(cli, model, home):
    result = cli("demo")
    assert (result.code, "with Marta" in result.out, "with Marta" in model.prompt) == (
        0,
        True,
        True,
    )
    assert not home.exists()


@pytest.mark.parametrize(
    ("key", "value", "advice"),
    [
        ("topology", "nonsense", "not among the topologies"),
        ("web.token", "a", "easy to guess"),
        ("web", '{"token": "a"}', "easy to guess"),
    ],
)
def test_config_set_refuses_what_the_dashboard_refuses(cli, key, value, advice):
    before = cli("config", "show").out
    refused = cli("config", "set", key, value)
    assert refused.code != 0 and advice in refused.err
    assert cli("config", "show").out == before


def test_a_short_token_from_before_does_not_stop_other_changes(cli, home):
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text('web.token = "short"', "utf-8")
    assert cli("config", "set", "web.theme", "paper").code == 0
