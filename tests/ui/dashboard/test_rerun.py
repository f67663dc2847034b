from helpers import eventually, write_history
from scripted import Say
from serving import serving


def test_a_rerun_recalls_what_its_turn_could_and_nothing_later(model, open_agent, tmp_path):
    agent = open_agent(recall__effort="fast")
    agent.memory.remember("My bicycle is a green Brompton")
    model.will("Your bicycle is splendid.")
    first = agent.ask("Which bicycle do I have?")
    agent.ask("I sold my bicycle to Quentin.")
    agent.memory.remember("My new bicycle is a Moulton")
    agent.memory.import_file(write_history(tmp_path / "old.jsonl", "My bicycle was a Raleigh."))
    listing = Say(calls=[("memory_search", {"queries": ["bicycle"], "mode": "all"})])
    model.will(listing, "Again.")

    with serving(agent) as served:
        served.client.post("/ui/chat/retry", data={"id": first.message_id, "fork": "yes"})
        eventually(lambda: "Again." in [each.text for each in agent.threads.history("main fork")])

    def later_things_shown():
        return [
            word for word in ("splendid", "Quentin", "Moulton", "Raleigh") if word in model.prompt
        ]

    assert "Brompton" in model.prompt and "0 messages" in model.prompt
    assert later_things_shown() == []
    agent.retry(thread="main fork")
    assert later_things_shown() == []
    agent.ask("Is my new bicycle a Moulton, or did I sell it?", "main fork")
    assert "My new bicycle is a Moulton" in model.prompt
