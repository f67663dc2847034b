import zipfile

import docx
import pytest
from fpdf import FPDF
from helpers import mine
from scripted import finds

from everthread.config.errors import InputError

INTRO = "This manual describes the boiler and how to look after it through the year. " * 5
CODE = "The reset code of the boiler is 9931."


def pdf(path, password=None):
    file = FPDF()
    file.set_font("helvetica")
    if password:
        file.set_encryption(password, password)
    for text in (INTRO, CODE):
        file.add_page()
        file.multi_cell(0, text=text)
    file.output(path)


def word(path):
    file = docx.Document()
    file.add_paragraph(INTRO)
    file.add_paragraph(CODE)
    file.save(str(path))


def web_page(path):
    path.write_text(f"<!DOCTYPE html><script>tracker()</script><p>{INTRO}</p><p>{CODE}</p>")


def windows_text(path):
    path.write_bytes(f"# Boiler\r\n\r\n{INTRO}\r\n\r\n{CODE}\r\n".encode("utf-16"))


@pytest.mark.parametrize("write", [pdf, word, web_page, windows_text])
def test_a_document_is_told_by_content_and_a_hit_cites_file_and_page(agent, model, tmp_path, write):
    write(tmp_path / "manual")
    agent.memory.import_file(tmp_path / "manual")
    hit = agent.ask("What is the boiler's reset code?").recalled[0]
    assert (hit.kind, hit.origin, CODE in hit.text) == ("document", "external", True)
    assert f"Document (from the file manual{', page 2' if write is pdf else ''})" in model.prompt
    assert "tracker" not in model.prompt


def test_a_changed_file_replaces_only_what_changed(agent, model, tmp_path):
    model.default["extract"] = finds(
        ("9931", "The boiler's code is 9931."), ("7702", "The boiler's code is 7702.")
    )
    path = tmp_path / "manual.md"
    path.write_text(f"{INTRO}\n\n{CODE}")
    agent.memory.import_file(path)
    assert mine(agent) == ["The boiler's code is 9931."]
    path.write_text(f"{INTRO}\n\n{CODE.replace('9931', '7702')}")
    report = agent.memory.import_file(path)
    assert (report.imported, report.already_stored, report.replaced) == (1, 1, 1)
    assert mine(agent) == ["The boiler's code is 7702."]
    assert agent.memory.known()[0].details["file"] == "manual.md"
    assert "9931" not in str(agent.memory.recall("reset code 9931", limit=9))


def test_a_document_says_nothing_about_the_owner(agent, model, tmp_path):
    model.default["extract"] = finds(("I am a surgeon", "The owner is a surgeon."))
    (tmp_path / "page.txt").write_text("I am a surgeon")
    agent.memory.import_file(tmp_path / "page.txt")
    assert (mine(agent), len(model.asked("extract"))) == ([], 1)


def archive(path):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("[Content_Types].xml", "x")


def cut_pdf(path):
    pdf(path)
    path.write_bytes(path.read_bytes()[:300])


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (archive, "is no document"),
        (cut_pdf, "damaged"),
        (lambda path: pdf(path, "secret"), "encrypted"),
        (lambda path: path.write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0"), "damaged picture"),
        (lambda path: path.write_text(" \n"), "holds no text"),
    ],
)
def test_an_unreadable_file_is_refused_with_its_cause(memory, tmp_path, write, cause):
    write(tmp_path / "bad")
    (tmp_path / "good.txt").write_text(CODE)
    with pytest.raises(InputError, match=f"bad: .*{cause}.*Nothing was imported"):
        memory.import_files([tmp_path / "good.txt", tmp_path / "bad"])
    assert memory.recall("boiler", limit=1) == []


def test_a_folder_gives_its_documents_and_skips_hidden_ones(cli, tmp_path):
    for name in ("notes/a.md", "notes/deep/b.txt", "notes/.git/c.txt", "notes/~$d.docx"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"About {name}")
    assert len(cli("import", tmp_path / "notes", "--json").json) == 2


@pytest.mark.parametrize(
    "note",
    [
        "# Trip\n\nCreated: March 15, 2024 2:30 PM\nTags: travel\n\nWe slept in Porto.",
        "# Trip\n\nDate: March 15, 2024 → March 17, 2024\n\nWe slept in Porto.",
        "<html><h1>Trip</h1><table><tr><th>Created time<td>@March 15, 2024</table>Porto",
        "---\r\ncreated_at: '2024-03-15'\r\n---\r\nWe slept in Porto.",
        "+++\ndate = 2024-03-15T10:00:00\n+++\nWe slept in Porto.",
    ],
)
def test_a_note_has_the_date_that_it_states(memory, tmp_path, note):
    (tmp_path / "Trip 0a1b.md").write_bytes(note.encode())
    memory.import_file(tmp_path / "Trip 0a1b.md")
    time = memory.recall("Porto", limit=1)[0].time
    assert str(time.astimezone(memory.zone).date()) == "2024-03-15"


def test_an_import_says_what_it_left_out_of_a_document(cli, tmp_path):
    (tmp_path / "page.html").write_text(f"<p>{CODE}</p><img src=a.png><img src=b.png>")
    assert "Skipped: pictures (2)" in cli("import", tmp_path / "page.html").out
