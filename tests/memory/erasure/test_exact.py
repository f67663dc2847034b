"""Forgetting takes what was asked for, all of it, and nothing else."""

import json

import pytest
from helpers import files_holding, mine, write_history
from scripted import Say, finds

from everthread.agent import Attachment, Incoming, PreviewChanged, Terms
from everthread.memory.erasure.words import Matcher
from everthread.tools.sandbox.backend import state_folder
from everthread.tools.sandbox.tools import keep_copy

INTRO = (
    "Hi, I'm Dana Whitfield. I live at 12 Elm Street, Bergen, with my wife Jorunn and son Tomas."
)
NAME = "The owner's name is Dana Whitfield."
ADDRESS = "The owner lives at 12 Elm Street, Bergen."
FAMILY = "The owner has a wife, Jorunn, and a son, Tomas."
QUOTES = ("I'm Dana Whitfield", "I live at 12 Elm Street, Bergen", "my wife Jorunn and son Tomas")


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__effort="fast")


def texts(agent, thread="main"):
    return [each.text for each in agent.threads.history(thread)]


def introduced(agent, model, quotes=QUOTES):
    """The id of the address, which came in one message with two other facts."""
    model.default["extract"] = finds(*zip(quotes, (NAME, ADDRESS, FAMILY), strict=True))
    model.will("Welcome, Dana! So home is 12 **Elm Street** in Bergen. Greet Jorunn from me.")
    agent.ask(INTRO)
    assert mine(agent) == [NAME, ADDRESS, FAMILY]
    return next(fact.id for fact in agent.memory.known() if fact.text == ADDRESS)


def asking(text):
    return Incoming(text, terms=Terms(attended=True))


@pytest.mark.parametrize("evidence", ["exact", "the whole message", "none, as in an older home"])
def test_a_fact_takes_only_its_own_words_from_its_source(agent, model, home, evidence):
    address = introduced(agent, model, [INTRO] * 3 if "whole" in evidence else QUOTES)
    if "none" in evidence:
        with agent.memory.record.write() as db:
            db.exec_driver_sql("UPDATE sources SET start = NULL, stop = NULL")
    agent.forget(agent.preview_forgetting(address))
    said, answered = texts(agent)
    assert said.replace("I [", "[") == (
        "Hi, I'm Dana Whitfield. [erased], with my wife Jorunn and son Tomas."
    )
    assert answered == "Welcome, Dana! So home is [erased]. Greet Jorunn from me."
    assert {fact.text for fact in agent.memory.known()} == {NAME, FAMILY}
    assert files_holding(home, "Elm Street") + files_holding(home, "Bergen") == []
    found = next(hit for hit in agent.memory.recall("wife Jorunn", 5) if hit.text == said)
    assert {"keyword", "semantic"} <= found.arms.keys()
    assert [each.name for each in agent.memory.entities.find("Jorunn")] == ["Jorunn"]


def test_a_second_fact_of_a_blanked_message_can_be_forgotten_too(agent, model):
    agent.forget(agent.preview_forgetting(introduced(agent, model)))
    family = next(fact.id for fact in agent.memory.known() if fact.text == FAMILY)
    agent.forget(agent.preview_forgetting(family))
    assert texts(agent)[0] == "Hi, I'm Dana Whitfield. [erased], with [erased]."


def test_a_fact_s_words_go_wherever_they_were_repeated(agent, model, home, open_agent):
    address = introduced(agent, model)
    agent.ask("Send the piano to 12 elm street before Friday", "errands")
    agent.ask("We have 12 chairs, and an elm in the garden", "errands")
    agent.memory.remember("The rent at 12 Elm Street includes heating")
    agent.memory.personalities.save("driver", "Be brief.\nRoutes start at 12 Elm Street.\n")
    agent.threads.create("Selling 12 Elm Street")
    agent.fork("twin", "everything")
    plan = agent.preview_forgetting(address)
    assert "in the agent twin" in str(plan) and "Send the piano to ⟦12 elm street⟧" in str(plan)
    agent.forget(plan)
    assert files_holding(home, "Elm Street") == []
    for each in (agent, open_agent(agent="twin")):
        assert texts(each, "errands")[::2] == [
            "Send the piano to [erased] before Friday",
            "We have 12 chairs, and an elm in the garden",
        ]
        known = {fact.text for fact in each.memory.known()}
        assert known == {NAME, FAMILY, "The rent at [erased] includes heating"}


def test_a_text_takes_its_sentence_but_not_the_words_of_other_facts(agent, model, home):
    introduced(agent, model)
    agent.forget(agent.preview_forgetting(matching="elm street"))
    assert texts(agent)[0] == "Hi, I'm Dana Whitfield. [erased] my wife Jorunn and son Tomas."
    assert {fact.text for fact in agent.memory.known()} == {NAME, FAMILY}
    assert files_holding(home, "Bergen") == []


@pytest.mark.parametrize(
    ("needle", "found", "not_found"),
    [
        (
            "Eve",
            ["Eve left", "eve's cat", "(EVE)", "Ève", '"a\\nEve"', "和Eve去"],
            ["never even Steve"],
        ),
        ("Ева", ["Ева ушла"], ["королева", "Еванс"]),
        ("小明", ["我和小明去了"], ["小王"]),
        (
            "48213907",
            [
                "48,213,907",
                "48.213.907",
                "4821–3907",
                "4821 3907",
                "(482) 139-07",
                "４８２１３９０７",
            ],
            ["148213907", "482139070", "48, 213, 907"],
        ),
        ("73 519", ["€73,519.00", "NOK73519", "٧٣٥١٩"], ["7351"]),
        ("15", ["at 15"], ["1.5", "150"]),
        ("a.b (c", ["A.B  (c)"], ["axb (c"]),
    ],
)
def test_a_text_matches_as_whole_words_and_a_number_in_any_grouping(needle, found, not_found):
    matcher = Matcher([needle])
    assert [text for text in (*found, *not_found) if matcher.spans(text)] == found


def test_every_spelling_of_a_number_goes_and_other_words_stay(cli, home, tmp_path):
    spellings = ["48,213,907", "48.213.907", "4821–3907"]
    said = [*(f"It is {each}" for each in spellings), "Eve left", "I never even saw Steve"]
    cli("import", write_history(tmp_path / "h.jsonl", *said))
    for text in ("48213907", "Eve"):
        cli("forget", "--matching", text, "--yes")
    assert [each["text"] for each in cli("threads", "show", "h", "--json").json] == said[-1:]
    assert [name for each in spellings for name in files_holding(home, each)] == []


@pytest.mark.parametrize(("told", "quoted"), [("73519", "€73,519"), ("73.519", "73519")])
def test_a_reply_that_groups_a_number_otherwise_goes(model, open_agent, told, quoted):
    agent = open_agent(recall__enabled=False)
    message = agent.ask(f"My salary is {told}").message_id
    agent.ask("Bus 519 is late, and so is bus 73", "buses")
    model.will(f"You earn {quoted}.")
    agent.ask("What do I earn?", "other")
    agent.forget(agent.preview_forgetting(message))
    assert texts(agent, "other") == ["What do I earn?"]


def test_a_reply_in_another_thread_that_quotes_an_attachment_goes(agent, model, home):
    lease = Attachment("lease.txt", b"The landlord is Mr Quillfeather. The deposit is 9450.")
    message = agent.ask(Incoming("Have a look", [lease])).message_id
    model.will("Your landlord is Mr Quillfeather.")
    agent.ask("Who is my landlord?", "other")
    agent.forget(agent.preview_forgetting(message))
    assert files_holding(home, "Quillfeather") == []
    assert texts(agent, "other") == ["Who is my landlord?"]


@pytest.mark.parametrize(
    ("told", "left"),
    [
        ("j'ai une biopsie a Léon Bérard. et le code c 7391", "[erased] et le code c 7391"),
        ("le code c 7391. biopsie le 19, tel. du labo demain", "le code c 7391. [erased]"),
        ("Hello there. My biopsie is at the Radiol. dept. on Monday", "Hello there. [erased]"),
    ],
)
def test_a_text_takes_only_its_sentence_from_someone_who_writes_no_capitals(agent, told, left):
    agent.ask(told)
    agent.forget(agent.preview_forgetting(matching="biopsie"))
    assert texts(agent)[0] == left


def test_an_unticked_message_stays_with_what_only_went_along_with_it(agent):
    ex, holiday = agent.ask("Eve left me"), agent.ask("We sing on Christmas Eve")
    plan = agent.preview_forgetting(matching="Eve")
    assert plan.listing.summary == "4 messages"
    with pytest.raises(Exception, match="99 is not in the list"):
        plan.without(99)
    agent.forget(plan.without(holiday.message_id, ex.id))
    assert texts(agent) == ["Noted.", "We sing on Christmas Eve", "Noted."]


def test_a_preview_that_is_out_of_date_erases_nothing(agent):
    agent.ask("Eve left me")
    plan = agent.preview_forgetting(matching="Eve")
    agent.ask("Eve has my keys")
    with pytest.raises(PreviewChanged) as changed:
        agent.forget(plan)
    assert len(texts(agent)) == 4
    agent.ask("It rains")  # That changes nothing that is listed.
    agent.forget(changed.value.preview)
    assert texts(agent) == ["It rains", "Noted."]


def test_an_approval_lists_all_that_goes_and_asking_does_not_change_it(agent, model, home):
    address = introduced(agent, model)
    model.will(Say("I will drop 12 Elm Street.", calls=[("memory_forget", {"ids": [address]})]))
    (approval,) = agent.ask(asking("Please forget my old home, 12 Elm Street")).approvals
    assert "1 fact, 1 pin, words in 3 messages" in approval.reason
    assert "Whitfield. ⟦I live at 12 Elm Street, Bergen⟧, with" in approval.reason
    reply = agent.approvals.answer(approval.id)
    assert (reply.approvals, reply.text[:14]) == ([], "That is erased")
    assert files_holding(home, "Elm Street") == []
    assert {fact.text for fact in agent.memory.known()} == {NAME, FAMILY}


def test_an_approval_is_asked_again_if_its_list_has_changed(agent, model):
    holiday = agent.ask("We sing on Christmas Eve", "a")
    model.will(Say(calls=[("memory_forget", {"ids": [], "matching": "Eve"})]))
    (first,) = agent.ask(asking("Forget Eve")).approvals
    agent.ask("Eve has my keys", "b")
    (second,) = agent.approvals.answer(first.id, keep=[holiday.message_id]).approvals
    assert "has changed" in second.reason and "Eve has my keys" in second.reason
    assert len(texts(agent, "b")) == 2
    agent.approvals.answer(second.id)
    assert (texts(agent, "a"), texts(agent, "b")) == (["We sing on Christmas Eve", "Noted."], [])


def test_a_waiting_approval_keeps_no_copy_of_what_is_erased_meanwhile(agent, model, home):
    told = agent.ask("Eve's code is zq4417", "a")
    agent.ask("Eve left me", "b")
    model.will(Say(calls=[("memory_forget", {"ids": [], "matching": "Eve"})]))
    (first,) = agent.ask(asking("Forget my ex")).approvals
    agent.forget(agent.preview_forgetting(told.message_id))
    assert files_holding(home, "zq4417") == []
    (second,) = agent.approvals.answer(first.id).approvals
    assert "Eve left me" in second.reason


def test_a_reply_that_is_being_written_from_blanked_words_is_not_kept(agent, model, home):
    agent.ask("I like plums. The gate code is zq4417.")

    def answer(_):
        agent.forget(agent.preview_forgetting(matching="zq4417"))
        return "It is zq4417."

    model.will(answer)
    agent.ask("And the gate?")
    assert (texts(agent)[0], files_holding(home, "zq4417")) == ("I like plums. [erased]", [])


def test_facts_that_are_being_drawn_from_blanked_words_are_not_kept(agent, model, home):
    agent.ask("I like plums. The gate code is zq4417.")
    model.default["extract"] = both = finds(
        ("I like plums", "The owner likes plums."), ("code is zq4417", "The gate code is zq4417.")
    )

    def answer(request):
        agent.forget(agent.preview_forgetting(matching="zq4417"))
        return both(request)

    model.will(answer, purpose="extract")
    mine(agent)
    assert (mine(agent), files_holding(home, "zq4417")) == (["The owner likes plums."], [])


def test_a_repeated_import_leaves_words_blank_unless_it_is_told_otherwise(cli, home, tmp_path):
    text = "I like plums. The gate code is zq4417."
    (note := tmp_path / "note.txt").write_text(text)
    history = write_history(tmp_path / "h.jsonl", text)
    cli("import", history, note)
    cli("forget", "--matching", "zq4417", "--yes")
    cli("import", history, note, write_history(tmp_path / "renamed.jsonl", text))
    assert [hit["text"] for hit in cli("recall", "plums", "--limit", 9, "--json").json] == [
        "I like plums. [erased]"
    ] * 2
    assert files_holding(home, "zq4417") == []
    cli("import", history, note, "--include-erased")
    assert [hit["text"] for hit in cli("recall", "plums", "--limit", 9, "--json").json] == [
        text
    ] * 2


def test_a_name_of_a_thread_or_a_personality_that_holds_the_text_goes(agent, model, home):
    agent.memory.personalities.save("ingeborg", "Speak softly.")
    model.will(Say(calls=[("personality_load", {"name": "ingeborg"})]), "Softly, then.")
    agent.ask("Be her", "About Ingeborg")
    agent.forget(agent.preview_forgetting(matching="Ingeborg"))
    assert files_holding(home, "ingeborg") + list(home.rglob("*ingeborg*")) == []
    agent.ask("Go on", "Untitled")
    assert "Be her" in model.prompt and "Speak softly.\n</personality>" in model.prompt


@pytest.mark.parametrize(
    "edit", ["Be very brief.\nCall zq4417 at home.", "Be brief.\nCall zq4417 at work."]
)
def test_saving_a_personality_that_was_read_before_an_erasure_does_not_restore_it(
    agent, home, edit
):
    personalities, opened = agent.memory.personalities, "Be brief.\nCall zq4417 at home.\n"
    personalities.save("butler", opened)
    agent.forget(agent.preview_forgetting(matching="zq4417"))
    personalities.save("butler", f"{edit}\nBow.\n", edited_from=opened)
    assert personalities.get("butler").body.splitlines() == [edit.splitlines()[0], "Bow."]
    assert files_holding(home, "zq4417") == []


def test_a_thought_that_is_being_written_from_blanked_words_is_not_kept(agent, model, home):
    agent.ask("I like plums. The gate code is zq4417.")

    def answer(_):
        agent.forget(agent.preview_forgetting(matching="zq4417"))
        return json.dumps({"moves": [{"note": "Change zq4417 soon."}]})

    model.will(answer, purpose="think")
    assert (agent.night.think(), files_holding(home, "zq4417")) == ([], [])


def test_facts_that_only_share_a_year_or_a_name_with_it_stay(agent, model):
    accountant = "The owner's accountant is Dev Patel, until 2031."
    others = ["The owner owes Dev Patel the receipts.", "The lease ends in 2031."]
    said = [
        "My accountant is Dev Patel until 2031",
        "I owe Dev receipts",
        "My lease has four years",
    ]
    for text in said:
        agent.ask(text)
    model.default["extract"] = finds(*zip(said, [accountant, *others], strict=True))
    assert mine(agent) == [accountant, *others]
    agent.forget(agent.preview_forgetting(agent.memory.known()[-1].id))
    assert mine(agent) == others


def test_a_sent_file_that_holds_the_text_goes_though_its_turn_stays(agent, home):
    (agent.home.workspace / "plan.txt").write_text("Go to 48,213,907")
    run = int(agent.ask("Send the plan").message_id)
    copy = keep_copy(agent.sandbox.files, "plan.txt", state_folder(agent.home) / "sent", run)
    agent.forget(agent.preview_forgetting(matching="48213907"))
    assert (copy.exists(), texts(agent)) == (False, ["Send the plan", "Noted."])


def test_a_second_erasure_leaves_the_first_ones_marker_whole(agent, model):
    said = "I live in Bath. My locker code is 7305 9182 and my physio is Zenobia Achterberg."
    model.default["extract"] = finds(("my physio is Zenobia", "The owner's physio is Zenobia."))
    agent.ask(said)
    mine(agent)
    for text in ("73059182", "Zenobia"):
        agent.forget(agent.preview_forgetting(matching=text))
    left = texts(agent)[0]
    assert left.startswith("I live in Bath. [erased]") and "Zenobia" not in left
    assert not {"[", "]"} & set(left.replace("[erased]", ""))


def test_an_attachment_is_forgotten_by_its_name_and_namesakes_are_told_apart(agent, home):
    first = agent.ask(Incoming("Work", [Attachment("notes.md", b"The budget is in room 4417.")]))
    second = agent.ask(Incoming("Home", [Attachment("notes.md", b"Buy quinces and saffron.")]))
    with pytest.raises(Exception, match=f"message {second.message_id} .“Buy quinces"):
        agent.preview_forgetting(document="notes.md")
    agent.forget(agent.preview_forgetting(first.message_id))
    agent.forget(agent.preview_forgetting(document="notes.md"))
    assert files_holding(home, "quinces") == [] and "Home" in texts(agent)


def test_a_person_who_is_mentioned_in_passing_takes_nothing_else(agent, model, home):
    job, rude = "The owner now works at the library.", "Darren was rude about the new job."
    model.default["extract"] = finds(("I now work at the library", job), ("Darren was rude", rude))
    agent.ask("I now work at the library. Sadly, Darren was rude about it.")
    assert mine(agent) == [job, rude]
    agent.ask("I saw Darren again. He shouted.")  # No fact shows where this subject ends.

    agent.forget(agent.preview_forgetting(entity="Darren"))

    assert [fact.text for fact in agent.memory.known()] == [job]
    assert texts(agent)[0] == "I now work at the library. [erased]."
    assert files_holding(home, "Darren") + files_holding(home, "shouted") == []


@pytest.mark.parametrize("way", ["entity", "matching"])
def test_a_reminder_about_someone_else_in_the_same_sentence_stays(agent, model, home, way):
    errands = ["Get the microphones back from Priya.", "Chase Darren."]
    model.will(
        Say(calls=[("schedule_add", {"text": each, "at": "in 3d"}) for each in errands]), "Set."
    )
    agent.ask(asking("Remind me to get the microphones back from Priya, and to chase Darren."))

    agent.forget(agent.preview_forgetting(**{way: "Darren"}))

    assert [each.text for each in agent.schedules.all()] == errands[:1]
    assert "microphones back from Priya" in texts(agent)[0]
    assert files_holding(home, "Darren") == []


@pytest.mark.parametrize("date", ["2027-03-14", "14.03.2027"])
def test_a_facts_date_stays_in_other_facts(agent, date):
    going = agent.memory.remember(f"Bo refused to pay on {date}")
    agent.memory.remember(staying := f"The interview was on {date}")
    agent.forget(agent.preview_forgetting(going.id))
    assert [fact.text for fact in agent.memory.known()] == [staying]


def test_a_stop_word_by_itself_stays_in_a_reply(agent, model):
    model.will("That panic attack sounds awful.\n\nGet it in writing before you sign.")
    agent.ask("I had a panic attack before the gig. Should I sign the lease?")
    agent.forget(agent.preview_forgetting(matching="panic attack"))
    assert texts(agent)[1] == "[erased]\n\nGet it in writing before you sign."


def test_the_notice_that_an_erasure_waits_keeps_its_words(agent, model):
    agent.ask("I had a panic attack.")
    model.will(Say(calls=[("memory_forget", {"matching": "panic attack"})]))
    agent.ask(asking("The gig went well. Please forget the panic attack."))
    agent.approvals.answer(agent.approvals.pending()[0].id)
    assert "`memory_forget`" in str(texts(agent)) and "panic" not in str(texts(agent))
