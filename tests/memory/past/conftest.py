import pytest
from helpers import write_history


def said(day, speaker, text, thread="diary"):
    return {"time": day, "speaker": speaker, "text": text, "thread": thread}


LIFE = [
    said("2024-01-10T09:00Z", "user", "I booked a trip to Lisbon."),
    said("2024-01-10T09:01Z", "assistant", "Enjoy the trip! Pack light."),
    said("2024-01-10T23:30Z", "user", "The boiler is leaking again."),
    said("2024-03-02T10:00Z", "user", "Back from two trips, Oslo and Bergen."),
    said("2024-03-02T10:05Z", "user", "Anna lent me her cello."),
    said("2025-06-01T08:00Z", "user", "The plumber replaced the boiler."),
    said("2024-03-05T18:00Z", "Anna Berg", "My flight to Rome is on Friday.", "friends"),
    said("2024-03-05T18:01Z", "Bo", "Bring back some coffee.", "friends"),
]


@pytest.fixture
def agent(model, open_agent, tmp_path, monkeypatch):
    """An owner in Helsinki, two hours ahead of the times above."""
    monkeypatch.setenv("EVERTHREAD_TIMEZONE", "Europe/Helsinki")
    agent = open_agent(recall__effort="fast")
    agent.memory.import_file(write_history(tmp_path / "life.jsonl", *LIFE))
    return agent
