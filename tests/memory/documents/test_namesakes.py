"""A document is never replaced by another that only shares its name."""

import pytest
from serving import browsing, serving

WORK = "The quarterly budget review moves to Thursday, in room 4417."
HOME = "Buy quinces and saffron before the weekend."


def stored(agent):
    hits = agent.memory.recall("quarterly budget quinces saffron", limit=9)
    return sorted(each.text for each in hits)


@pytest.fixture
def agent(open_agent):
    return open_agent(recall__effort="fast")


def test_another_file_at_the_same_path_stays_beside_the_first(agent, cli, tmp_path):
    def bring(text, *options):
        (path := tmp_path / "notes.md").write_text(text)
        return cli("import", path, *options).out

    bring(WORK)
    assert "begins “The quarterly" in bring(HOME)
    assert "0 passages imported" in bring(HOME)
    bring(moved := WORK.replace("Thursday", "Friday"))
    assert stored(agent) == [HOME, moved]
    assert "1 replaced" in bring(HOME, "--replace")
    assert stored(agent) == [HOME]


def test_a_note_dropped_over_another_in_the_watched_folder_leaves_both(open_agent, tmp_path):
    (folder := tmp_path / "drop").mkdir()
    agent = open_agent(recall__effort="fast", events__folder=str(folder))
    for text in (WORK, HOME):
        (folder / "note.txt").write_text(text)
        agent.night.events.scan()
    assert stored(agent) == [HOME, WORK]


def test_a_forgotten_sentence_does_not_return_in_a_namesake(agent, tmp_path):
    (path := tmp_path / "notes.md").write_text(f"{WORK}\n{HOME}")
    agent.memory.import_file(path)
    agent.forget(agent.preview_forgetting(matching="4417"))
    path.write_text(f"{WORK}\nPack the tent.")
    agent.memory.import_files([path], same_name="keep")
    assert "4417" not in str(stored(agent)) and "Pack the tent." in str(stored(agent))


@pytest.mark.slow
def test_an_upload_replaces_its_namesake_only_when_told_to(agent, tmp_path):
    from playwright.sync_api import expect

    with serving(agent) as served, browsing(served, "memory/import") as page:
        tab, results = page.locator("#et-view"), page.locator("#import-results")

        def bring(text, answer):
            if text:
                (path := tmp_path / "notes.md").write_text(text)
                tab.locator("[type=file]").set_input_files(path)
            tab.get_by_role("button", name="Import", exact=True).click()
            expect(results).to_contain_text(answer)

        bring(WORK, "imported")
        bring(alike := WORK.replace("Thursday", "Friday"), "stays too")
        assert stored(agent) == [alike, WORK]
        tab.get_by_label("Replace earlier uploads").check()
        bring(None, "replaced")
        expect(tab.locator("[name=replace]:checked")).to_have_count(0)
        assert stored(agent) == [alike]


def test_a_forgotten_sentence_does_not_return_in_an_edited_copy(agent, tmp_path):
    (path := tmp_path / "notes.md").write_text("Pets are fine. The vault word is marzipan.")
    agent.memory.import_file(path)
    agent.forget(agent.preview_forgetting(matching="marzipan"))
    (copy := tmp_path / "notes (1).md").write_text(f"Pack the tent. {path.read_text()}")
    agent.memory.import_file(copy)
    assert "marzipan" not in str(stored(agent))
    assert "Pack the tent. Pets are fine." in stored(agent)
