from night_purposes import judges, promote, proposes


def test_the_owner_reads_answers_and_undoes_the_night(cli, model, configure):
    configure(recall__effort="fast")
    for fact in ("I work at Acme", "I drive a Volvo", "I drive a Skoda"):
        last = cli("remember", fact, "--json").json
    model.default["consolidate"] = proposes(
        promote("Acme", "Work", "Works at Acme"),
        ("supersede", ["Volvo", "Skoda"], {"evidence": "drive a Skoda"}),
    )
    model.default["night_review"] = judges(Skoda="unsure")
    (run,) = cli("night", "run", "--json").json
    assert cli("night", "run").out == "Nothing is new.\n"
    assert "Works at Acme  (from #1)" in cli("profile").out
    (line,) = cli("profile", "--json").json
    assert "I work at Acme" in cli("why", line["id"]).out
    (asked,) = cli("proposals", "--json").json
    assert cli("proposals", "accept", asked["id"]).out.startswith("Applied: End #2")
    assert cli("undo", run["id"]).code == 0
    assert cli("night").out.count("undone") == 2
    assert "undone" in cli("profile", "history", line["id"]).out
    assert cli("profile", "add", last["id"], "--heading", "Car").out.endswith("drive a Skoda\n")
    (line,) = cli("profile", "--json").json
    assert cli("profile", "edit", line["id"], "A red Skoda").out.endswith("Car: A red Skoda\n")
    assert cli("profile", "restore", line["id"]).out.endswith("Car: I drive a Skoda\n")


def test_a_mistake_is_one_line(cli):
    mistakes = {
        ("night", "run"): "needs a chat model",
        ("night", "undo", "run9"): "nothing to undo",
        ("proposals", "accept", "9"): "no proposal 9",
        ("profile", "remove", "9"): "not a line",
        ("events",): "No folder is watched",
        ("events", "add", "absent.ics"): "absent.ics: cannot be read",
    }
    for command, cause in mistakes.items():
        result = cli(*command)
        assert (result.code, cause in result.err, result.err.count("\n")) == (1, True, 1), result
