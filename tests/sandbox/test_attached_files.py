"""Attachments as files in the sandbox, and sums and charts made from them."""

import io

import openpyxl
import pytest
from helpers import files_holding
from scripted import Say
from serving import browsing, serving

from everthread.agent import Agent, Attachment, Incoming, ToolReturned
from everthread.tools.sandbox.table_summary import summarize_table

ROWS = [
    (f"2026-{7 + n % 6:02}-{1 + n % 28:02}", f"Shop{n}", ("Travel", "Meals")[n % 5 > 0], n + 0.25)
    for n in range(120)
]
HEADER = ("date", "merchant", "category", "amount")
TRAVEL = sum(row[3] for row in ROWS if row[2] == "Travel" and row[0] >= "2026-10")
SUM_AND_CHART = """python3 - <<'END'
import pandas, matplotlib.pyplot as plot
table = pandas.read_excel("/workspace/attachments/expenses.xlsx", skiprows=2)
travel = table[(table.category == "Travel") & (table.date >= "2026-10")]
travel.groupby(travel.date.str[:7]).amount.sum().plot.bar()
plot.savefig("travel.png")
print(travel.amount.sum())
END"""


def as_csv(rows=ROWS):
    return "".join(",".join(map(str, row)) + "\n" for row in [HEADER, *rows]).encode()


def as_xlsx():
    book = openpyxl.Workbook()
    for row in [["Expenses"], [], HEADER, *ROWS]:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def attach(agent, name, data, thread="main"):
    agent.ask(Incoming("Here you are", [Attachment(name, data)]), thread=thread)
    return agent.threads.history(thread)[-2].id


def listed(agent):
    return agent.sandbox.run("ls attachments").output.decode().splitlines()


def test_files_of_one_name_both_stay_and_each_goes_with_its_message(anywhere, model, home):
    assert listed(anywhere) == []
    first = attach(anywhere, "bill.txt", b"Quillfeather plumbing")
    attach(anywhere, "../bill.txt", b"Marrowgate roofing", "other")
    assert '"/workspace/attachments/bill-2.txt"' in model.prompt
    attach(anywhere, ".tool?.bin", b"\0\1\2")
    assert listed(anywhere) == ["_.tool_.bin", "bill-2.txt", "bill.txt"]
    assert anywhere.sandbox.run("cat attachments/bill.txt").text == "Quillfeather plumbing"
    anywhere.forget(anywhere.preview_forgetting(first))
    assert listed(anywhere) == ["_.tool_.bin", "bill-2.txt"]
    assert files_holding(home, "Quillfeather") == []


def test_the_file_tools_read_an_attachment_and_nothing_changes_or_commits_it(coder, call):
    coder.sandbox.files.write("mine.txt", "")
    attach(coder, "bill.txt", b"Quillfeather")
    found, read, written, removed = call(
        coder,
        ("file_glob", {"pattern": "attachments/*"}),
        ("file_read", {"path": "/workspace/attachments/bill.txt"}),
        ("file_write", {"path": "attachments/bill.txt", "text": "x"}),
        ("sandbox_exec", {"command": "rm attachments/bill.txt"}),
    )
    assert (found, read) == ("attachments/bill.txt (12 bytes)", "Quillfeather")
    assert "read-only" in written and "Read-only" in removed
    diff = coder.sandbox.wait(coder.sandbox.git.diff())
    assert "mine.txt" in diff and "bill" not in diff


def test_an_older_workspace_folder_of_that_name_is_not_hidden(coder, home):
    (home / "workspace/attachments").mkdir()
    (home / "workspace/attachments/old.txt").write_text("mine")
    assert coder.sandbox.run("cat attachments-2/old.txt").text == "mine"


@pytest.mark.slow
def test_a_spreadsheet_gives_the_right_sum_and_a_chart_with_no_network(anywhere, model):
    calls = [("sandbox_exec", {"command": SUM_AND_CHART}), ("file_send", {"path": "travel.png"})]
    model.will(*(Say(calls=[each]) for each in calls), "Here it is.")
    asked = Incoming("How much went on travel?", [Attachment("expenses.xlsx", as_xlsx())])
    printed, _ = (each.result for each in anywhere.stream(asked) if isinstance(each, ToolReturned))
    assert printed.splitlines()[-1] == str(TRAVEL)
    (chart,) = anywhere.threads.history()[-1].files
    assert chart.read_bytes().startswith(b"\x89PNG")
    for words in ("120 rows", "skiprows=2", "'amount': float64", "'Travel' ×24", "Shop119"):
        assert words in model.prompt
    assert "Shop60" not in model.prompt


@pytest.mark.slow
def test_the_libraries_load_though_the_systems_python_is_another(open_coder, monkeypatch):
    monkeypatch.setattr("everthread.tools.sandbox.bubblewrap.system_abi", lambda: "another")
    ran = open_coder().sandbox.run("python3 -c 'import numpy, sys; print(sys.executable)'")
    assert ran.text == "/run/everthread/bin/python3"


@pytest.mark.slow
@pytest.mark.parametrize("times", [1, 40], ids=["rows in the record", "rows only in the file"])
def test_forgetting_a_word_deletes_the_table_that_holds_it(coder, home, times):
    rows = [*ROWS, ("2026-10-01", "Quillfeather", "Meals", 1), *ROWS * times]
    attach(coder, "expenses.csv", as_csv(rows))
    attach(coder, "other.txt", b"Marrowgate")
    plan = coder.preview_forgetting(matching="quillfeather")
    assert "attached file" in str(plan)
    coder.forget(plan)
    assert listed(coder) == ["other.txt"] and files_holding(home, "Quillfeather") == []


def test_a_deleted_thread_takes_its_files_and_a_retry_keeps_them(coder, model, home):
    attach(coder, "bill.txt", b"Quillfeather", "flat")
    attach(coder, "kept.txt", b"Marrowgate")
    coder.retry()
    assert "/workspace/attachments/kept.txt" in model.prompt
    coder.threads.delete("flat")
    assert listed(coder) == ["kept.txt"]


@pytest.mark.slow
def test_forgetting_one_months_table_leaves_the_next_months(coder):
    first = attach(coder, "expenses.csv", as_csv(ROWS[:80]))
    attach(coder, "expenses.csv", as_csv(ROWS[40:]))
    coder.forget(coder.preview_forgetting(first))
    assert listed(coder) == ["expenses-2.csv"]


@pytest.mark.slow
def test_an_export_carries_the_files(coder, cli, tmp_path, monkeypatch):
    attach(coder, "bill.txt", b"Quillfeather")
    assert cli("export", tmp_path / "out").code == 0
    monkeypatch.setenv("EVERTHREAD_HOME", str(tmp_path / "new"))
    assert cli("import", tmp_path / "out").code == 0
    with Agent.open(background=False) as restored:
        assert [each.path for each in restored.sandbox.files.files()] == ["attachments/bill.txt"]
        assert restored.sandbox.run("cat attachments/bill.txt").text == "Quillfeather"
        restored.forget(restored.preview_forgetting(matching="bill.txt"))
        assert listed(restored) == []


def test_a_banks_csv_is_described_with_the_options_that_read_it():
    lines = ["Konto;DE12", "", "Tag;Empfänger;Betrag", *["01.10.2026;Bäckerei Müller;-4,50"] * 60]
    summary = summarize_table("a.csv", "\r\n".join([*lines, ";Summe;-270,00"]).encode("cp1252"))
    for words in ("61 rows", "sep=';'", "decimal=','", "skiprows=2", "'Empfänger'", ",Summe,-270"):
        assert words in summary


@pytest.mark.slow
def test_the_dashboard_takes_a_table_and_shows_its_chart(coder, model):
    calls = [("sandbox_exec", {"command": SUM_AND_CHART}), ("file_send", {"path": "travel.png"})]
    model.will(*(Say(calls=[each]) for each in calls), "Here it is.")
    with serving(coder) as served, browsing(served, "talk") as page:
        file = {"name": "expenses.xlsx", "mimeType": "application/zip", "buffer": as_xlsx()}
        page.locator("#et-chat input[type=file]").first.set_input_files(file)
        page.locator("#et-chat textarea").first.fill("How much went on travel?")
        page.locator("#et-chat textarea").first.press("Enter")
        chart = page.get_by_alt_text("travel.png")
        assert chart.evaluate("image => image.decode().then(() => image.naturalWidth)") == 640
    assert str(TRAVEL) in model.prompt
