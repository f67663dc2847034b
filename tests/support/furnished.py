"""A small invented life, for looking at the dashboard."""

from datetime import UTC, datetime

from helpers import write_history
from scripted import Say

REPLY = """\
Anna moved to **Globex** in June, and she is in Lisbon until Friday. Two things to change:

1. Send the invitation to her new address.
2. Book the table for four, since Marek is coming too.

```diff
--- dinner.toml
+++ dinner.toml
-guests = ["Anna (Acme)", "Priya"]
+guests = ["Anna (Globex)", "Priya", "Marek"]
```

She is vegetarian, so the place by the river still suits."""

QUESTION = "Update the dinner plan. Where does Anna work now?"


def furnish(agent, model, folder):
    agent.memory.import_file(
        write_history(
            folder / "work.jsonl",
            "I had lunch with Anna and Marek at Acme today.",
            "Yesterday Priya and Anna flew to Lisbon for the Globex launch.",
            "I told Marek that Priya knows a place by the river in Lisbon.",
        )
    )
    remember = agent.memory.remember
    old = remember("Anna works at Acme.", datetime(2024, 3, 1, tzinfo=UTC))
    remember("Anna works at Globex.", datetime(2024, 6, 10, tzinfo=UTC), replaces=old.id)
    remember("Anna is vegetarian.", datetime(2024, 4, 2, tzinfo=UTC))
    remember("Marek is the owner's brother.", datetime(2024, 1, 5, tzinfo=UTC))
    usage = {
        "prompt_tokens": 2400,
        "completion_tokens": 130,
        "total_tokens": 2530,
        "prompt_tokens_details": {"cached_tokens": 1900},
    }
    model.will(
        Say(calls=[("memory_recall", {"query": "Anna's job and diet"})], usage=usage),
        Say(REPLY, reasoning="The newer fact replaces Acme with Globex.", usage=usage),
    )
    agent.ask(QUESTION)
    agent.threads.fork("main", "Dinner, plan B")
