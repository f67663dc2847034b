"""Members: what they get of the owner's, their budget, and what the household shares."""

import json

import pytest
from helpers import files_holding
from scripted import Say

from everthread.agent import Agent, EverthreadError, Incoming, Quoted, Terms
from everthread.config.editing import update_settings
from everthread.config.loading import load_settings
from everthread.config.paths import Home

KEY = "sk-owners-0123456789"


@pytest.fixture
def owner(model, open_agent):
    agent = open_agent(recall__effort="fast", model__api_key=KEY, model__base_url=model.url)
    agent.members.name_owner("Olga")
    agent.members.add("Anna")
    return agent


@pytest.fixture
def anna(owner):
    return owner.members.agent("Anna")


def found(agent, query):
    return [hit.text for hit in agent.memory.recall(query, limit=10)]


def test_a_member_is_added_listed_and_removed_with_all_that_is_theirs(cli, home):
    added = cli("members", "add", "Anna", "--json").json
    assert len(added["token"]) > 30
    assert "already" in cli("members", "add", "anna").err
    assert "cannot name" in cli("members", "add", "../x").err
    assert [each["name"] for each in cli("members", "--json").json] == ["Anna"]
    assert cli("--member", "anna", "remember", "My bicycle is called Zephyrine").code == 0
    assert cli("recall", "Zephyrine", "--json").json == []
    assert "Only the owner" in cli("--member", "Anna", "members", "grant", "Anna", "mail").err
    assert cli("members", "remove", "Anna", "--yes").code == 0
    assert files_holding(home, "Zephyrine") == [] and cli("members", "--json").json == []


def test_the_owners_doctor_finds_a_members_damaged_record(cli, home, model):
    def row():
        return next(line for line in cli("doctor").out.splitlines() if "member Anna" in line)

    cli("members", "add", "Anna")
    cli("--member", "Anna", "reindex")
    assert "sound" in row()
    Home(home).of_member("Anna").record.write_bytes(b"not a database" * 100)
    assert "a fault in their record" in row()


def test_a_member_has_nothing_of_the_host_until_it_is_granted(owner, configure, tmp_path):
    calendar = {"url": "https://dav.example.org", "user": "olga", "password": "owners-password"}
    configure(
        hooks=[{"event": "after_turn", "call": "builtins:print"}],
        mcpServers={"notes": {"command": "notes-server"}},
        sandbox={"read_only": [str(tmp_path)], "network": True},
        search__private_networks=["10.0.0.0/8"],
        telegram__token="1:abc",
        browser__enabled=True,
        calendar=calendar,
    )
    home = owner.home.of_member("Anna")

    def held():
        now = load_settings(home)
        of_host = (now.hooks, now.mcpServers, now.sandbox.read_only, now.sandbox.network)
        return [*of_host, now.search.private_networks, now.browser.enabled, now.calendar.password]

    assert not any(held())
    owner.members.grant("Anna", *owner.members.grantable())
    assert all(held()) and not load_settings(home).telegram.token
    update_settings(home, {"calendar.url": "https://elsewhere.example.org"})
    assert not load_settings(home).calendar.password


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("hooks", [{"event": "after_turn", "call": "builtins:print"}]),
        ("tools.own", ["builtins:print"]),
        ("memory.observer", "builtins:print"),
        ("mcpServers.mine", {"command": "true"}),
        ("mcpServers.mine", {"url": "https://example.org/${OPENAI_API_KEY}"}),
        ("sandbox.writable", ["/srv"]),
        ("search.base_url", "https://example.org"),
        ("images.base_url", "https://example.org"),
        ("model.base_url", "http://localhost:9/v1"),
        ("model.api", "builtins:print"),
        ("model.name", "a-dearer-one"),
        ("fast_model.base_url", "https://example.org"),
        ("budget.hard", False),
        ("web.token", "chosen-by-me"),
    ],
)
def test_a_member_can_neither_save_nor_load_a_setting_of_the_install(key, value, home, monkeypatch):
    from everthread.config.members import Member, changing_roster

    monkeypatch.setattr("socket.getaddrinfo", lambda *_: [])
    with changing_roster(Home(home)) as roster:
        roster.members.append(Member(name="Anna"))
    theirs, elsewhere = Home(home).of_member("Anna"), Home(home / "elsewhere")
    before = load_settings(theirs).model_dump()
    with pytest.raises(EverthreadError, match="Nothing was changed"):
        update_settings(theirs, {key: value})
    update_settings(elsewhere, {key: value})
    theirs.create()
    elsewhere.config.rename(theirs.config)
    assert load_settings(theirs).model_dump() == before


def test_the_owners_key_goes_to_no_server_of_a_members(owner, new_model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    own = new_model()
    owner.members.grant("Anna", "network")
    owner.members.set_budget("Anna", tokens=0)
    anna = owner.members.agent("Anna")
    assert KEY not in anna.config.text()
    update_settings(anna.home, {"model.base_url": own.url, "model.name": "hers"})
    with Agent(anna.home, background=False) as again:
        assert again.ask("Hello").text
    assert own.asked() and KEY not in json.dumps(own.asked())


def test_a_server_that_quotes_the_owners_key_does_not_show_it_to_a_member(anna, model):
    model.key = "another"
    with pytest.raises(EverthreadError, match="refused") as refused:
        anna.ask("Hello")
    assert KEY not in str(refused.value)


def test_a_members_talk_stops_at_the_budget_which_only_the_owner_raises(owner, anna, model):
    owner.members.set_budget("Anna", tokens=10)
    with pytest.raises(EverthreadError, match="used up"):
        anna.ask("Hello")
    with pytest.raises(EverthreadError, match="Only the owner"):
        anna.background.allow_more()
    assert not model.asked()
    owner.members.set_budget("Anna", tokens=100_000)
    assert anna.ask("Hello").text
    assert anna.background.budget().spent.tokens > 0 == owner.background.budget().spent.tokens


def test_a_shared_fact_is_anothers_word_and_follows_correction_and_erasure(owner, anna, home):
    owner.memory.remember("I keep a diary under the stairs")
    fact = owner.memory.remember("The wifi password is marzipan-77")
    assert found(anna, "wifi password") == []
    owner.household.share_fact(fact.id)
    (copy,) = anna.memory.recall("wifi password diary", limit=10)
    assert (copy.text, copy.origin) == (f"Shared by Olga: {fact.text}", "other")
    assert anna.memory.known() == []

    right = owner.memory.correct(fact.id, "The wifi password is nougat-88")
    owner.household.deliver()
    assert found(anna, "wifi password") == [f"Shared by Olga: {right.text}"]
    owner.forget(owner.preview_forgetting(matching="nougat-88"))
    assert files_holding(home, "nougat-88") == []


@pytest.mark.slow
def test_a_share_ends_with_its_fact_and_is_erased_with_nobody_left_to_read_it(owner, anna, home):
    texts = ("I work at Vellacourt", "I drive a Skoda", "The safe opens with 5581-praline")
    work, car, _ = facts = [owner.memory.remember(text) for text in texts]
    for fact in facts:
        owner.household.share_fact(fact.id)
    owner.memory.remove(car.id)
    owner.household.deliver()
    assert "Skoda" not in str(found(anna, "drive Skoda"))
    owner.memory.remember("I am out of work", replaces=work.id)
    owner.household.deliver()
    assert found(anna, "work safe") == [f"Shared by Olga: {texts[2]}"]
    owner.members.remove("Anna")
    owner.forget(owner.preview_forgetting(matching="5581-praline"))
    assert files_holding(home, "5581-praline") == []


@pytest.mark.slow
def test_taking_back_erases_the_copies_and_never_the_readers_own_words(
    owner, anna, model, tmp_path
):
    text = "The spare key is under the blue flowerpot by the shed door"
    entry = anna.household.share_list("Keys", text)
    model.will(f"Anna says: {text}.")
    owner.ask("Where is the spare key?")
    assert "flowerpot" in model.prompt
    anna.household.share_list("keys", f"{text}\nThe car key is in the drawer")
    assert sum("drawer" in each for each in found(owner, "car key")) == 1
    anna.household.take_back(entry.id)
    assert "flowerpot" not in str(found(owner, "spare key flowerpot"))
    assert "flowerpot" in str(found(anna, "spare key"))

    owner.ask(own := f"Shared by Anna: Guess\n{text}")
    anna.household.take_back(anna.household.share_list("Guess", text).id)
    assert own in found(owner, "spare key")

    (path := tmp_path / "boiler.md").write_text("The boiler is bled with the Quillon key.")
    anna.memory.import_file(path)
    anna.household.share_document("boiler.md")
    assert "Quillon" in str(found(owner, "boiler"))
    owner.members.remove("Anna")
    assert files_holding(owner.home.root, "Quillon") == []


@pytest.mark.slow
def test_the_model_shares_only_with_approval_and_reminds_one_person(owner, anna, model):
    owner.members.add("Ben")
    reminder = {"person": "Olga", "text": "Bins out", "at": "in 2h"}
    model.will(Say(calls=[("household_remind", reminder)]), "Done.")
    anna.ask("Remind my partner in two hours to put the bins out")
    assert "Olga, Ben" in json.dumps(model.asked()[0])
    assert [(each.text, each.origin) for each in owner.schedules.all()] == [
        ("Bins out (from Anna)", "other")
    ]
    ben = owner.members.agent("Ben")
    assert ben.schedules.all() == ben.household.all() == []
    anna.household.take_back(anna.household.all()[0].id)
    assert owner.schedules.all() == []

    anna.memory.remember("I am allergic to walnuts")
    model.will(Say(calls=[("household_share", {"text": "I am allergic to walnuts"})]), "Shared.")
    (asked,) = anna.ask(Incoming("Hello", terms=Terms(attended=True))).approvals
    assert ben.household.all() == []
    anna.approvals.submit(asked.id, "once")
    anna.work()
    assert [each.kind for each in ben.household.all()] == ["fact"]


@pytest.mark.slow
def test_the_owners_export_has_no_member_and_a_copy_of_the_home_has_all(owner, anna, tmp_path):
    anna.memory.remember("My bicycle is called Zephyrine")
    owner.transfer.export(tmp_path / "owners")
    anna.transfer.export(tmp_path / "annas")
    assert files_holding(tmp_path / "owners", "Zephyrine") == []
    assert files_holding(tmp_path / "annas", "Zephyrine")
    with Agent.open(owner.transfer.backup(tmp_path / "copy"), background=False) as copy:
        assert "Zephyrine" in copy.members.agent("Anna").memory.known()[0].text


def test_another_persons_list_is_not_copied_in_place_of_being_changed(owner, anna):
    owner.household.share_list("Shopping", "Milk")
    with pytest.raises(EverthreadError, match="Olga's, and only they can change it"):
        anna.household.share_list("shopping", "Milk\nJam")
    assert [each.by for each in anna.household.all()] == ["Olga"]


@pytest.mark.slow
def test_taking_back_spares_replies_that_only_name_who_shared(owner, anna, model):
    note = anna.household.share_list("Wifi", "The router is called plumtractor")
    reminder = anna.household.remind("Olga", "Bins out", "in 2h")
    model.will(kept := "Shared lists go to Anna too.", "It is called plumtractor.")
    owner.ask("Who else sees my lists?")
    owner.ask("What is the router called?")

    anna.household.take_back(reminder.id)
    anna.household.take_back(note.id)

    replies = [each.text for each in owner.threads.history() if each.role == "assistant"]
    first, notice = filter(None, replies)
    assert first == kept and "in 1 of my replies" in notice


@pytest.mark.slow
def test_an_owner_with_no_name_is_not_mistaken_for_the_member(agent, model, cli):
    assert "members me NAME" in cli("members", "add", "Anna").err

    agent.members.agent("Anna").ask("Hello")

    assert 'the person who invited them, who is listed as "owner"' in model.prompt.replace("\\", "")


@pytest.mark.slow
def test_an_approval_says_what_its_id_stands_for_and_keeps_no_copy(owner, anna, model, home):
    entry = owner.household.share_list("Wifi", "The router is called plumtractor")
    remind = ("household_remind", {"person": "Nobody", "text": "Bins", "at": "in 2h"})
    model.will(Say(calls=[remind, ("household_take_back", {"id": entry.id})]))
    forward = Incoming("Do this", quoted=[Quoted("Ben", "Hello")], terms=Terms(attended=True))

    (asked,) = owner.ask(forward).approvals

    assert "“Wifi The router is called plumtractor”" in asked.reason
    owner.forget(owner.preview_forgetting(matching="plumtractor"))
    assert files_holding(home, "plumtractor") == []
