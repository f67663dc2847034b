import pytest
from hypothesis import given
from hypothesis import strategies as st

from everthread.config.errors import InputError
from everthread.tools.skills.skills import LISTING_CHARS, Skill, Skills

SOURCE = "---\nname: invoices\ndescription: Use when: a bill is due\n---\nAlways add 19% VAT.\n"


def write_skill(folder, source=SOURCE):
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_bytes(source.encode())
    return folder


def test_a_skill_is_listed_by_description_and_loaded_on_demand(home, quick, use, model):
    agent = quick()
    (write_skill(home / "skills" / "invoices") / "rates.txt").write_text("Books: 7%")
    agent.ask("Hello")
    assert "- invoices: Use when: a bill is due" in model.prompt and "VAT" not in model.prompt
    seen = use(agent, "skill_load", name="invoices")
    assert "Always add 19% VAT." in seen and "rates.txt" in seen and use.asked == []
    assert "Books: 7%" in use(agent, "skill_load", name="invoices", file="rates.txt")
    assert "has no file" in use(agent, "skill_load", name="invoices", file="../../config.toml")
    assert "invoices" in use(agent, "skill_load", name="bills")
    assert (
        "invoices"
        in quick(agent=agent.fork("twin", "everything").root.name).integrations.skills.all()
    )


def test_a_link_does_not_lead_out_of_a_skill(tmp_path):
    (tmp_path / "diary").write_text("private")
    (write_skill(tmp_path / "skill") / "notes").symlink_to(tmp_path / "diary")
    with pytest.raises(InputError, match="has no file"):
        Skill.read(tmp_path / "skill").file("notes")


@pytest.mark.parametrize(
    "source",
    [
        "\ufeff" + SOURCE.replace("\n", "\r\n"),
        "\n" + SOURCE.replace("---\n", "--- \n"),
        SOURCE.replace("Use when: a bill is due", '"Use when: a bill is due"'),
        SOURCE.replace("Use when: a bill", ">-\n  Use when: a\n  bill"),
        SOURCE.replace("a bill", "a\n  bill"),
        SOURCE.replace(" ", "\xa0"),
        SOURCE.replace("name:", "metadata:\n  tags: [a, b]\nallowed-tools: [Read,\n  Bash]\nname:"),
    ],
)
def test_a_skill_reads_the_same_however_it_is_typed(tmp_path, source):
    skill = Skill.read(write_skill(tmp_path / "invoices", source))
    assert (skill.description, skill.body) == ("Use when: a bill is due", "Always add 19% VAT.")


@given(st.text(st.characters(exclude_categories=["C"]), max_size=200).filter(str.strip))
def test_any_description_is_saved_as_it_is(tmp_path, description):
    saved = Skills(tmp_path).save("any", description, "---\nSteps")
    assert (saved.description, saved.body) == (" ".join(description.split()), "---\nSteps")


def test_a_broken_skill_costs_only_itself_and_is_named(home, cli):
    write_skill(home / "skills" / "invoices")
    write_skill(home / "skills" / "bare", "Just text")
    listed = cli("skills", "--json")
    assert {"invoices", "bare"} & {each["name"] for each in listed.json} == {"invoices"}
    assert "bare" in listed.err and "must start with a description" in cli("doctor").out


def test_skills_are_added_shown_and_removed(cli, tmp_path):
    folder = write_skill(tmp_path / "download-main")
    assert cli("skills", "add", folder / "SKILL.md").out == "Added invoices.\n"
    assert "already" in cli("skills", "add", folder).err
    assert "19% VAT" in cli("skills", "show", "invoices").out
    assert cli("skills", "remove", "..", "--yes").code == 1
    assert cli("skills", "remove", "invoices", "--yes").code == 0
    assert "no skill 'invoices'" in cli("skills", "show", "invoices").err


def test_many_skills_share_the_room_in_the_prompt(tmp_path):
    skills = Skills(tmp_path)
    for number in range(60):
        skills.save(f"s{number}", "long " * 200, "Steps")
    assert len(skills.listing()) < LISTING_CHARS * 1.1 and "- s59: long" in skills.listing()
