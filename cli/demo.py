"""Shows a newcomer that it remembers, on an example history and in a throwaway home."""

import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from .command import Commands, CurrentHome
from .output import presenters, progress_bar, show, tell
from .setup import offer_a_model

EXAMPLE = Path(__file__).with_name("example.jsonl")

app = Commands()


@app.command()
def demo(
    home: CurrentHome,
    question: Annotated[str, typer.Argument()] = "Where did I leave the spare key?",
) -> None:
    """Import an example history into a throwaway home, and ask it a question."""
    from ..agent import Agent
    from .replies import show_turn

    with tempfile.TemporaryDirectory(prefix="everthread-demo-") as scratch:
        with Agent.open(scratch, background=False) as agent, progress_bar() as progress:
            count = agent.memory.import_file(EXAMPLE, progress=progress).imported
            hits = agent.memory.recall(question)[:3]
        show(f"Imported {count} messages from a made-up year. Asking: {question}\n")
        show(f"What it remembers, with no chat model:\n\n{presenters.hits(hits)}\n")
        offer_a_model(home)
        if home.config.exists():
            shutil.copy(home.config, scratch)
        show("What it answers:\n")
        with Agent.open(scratch, background=False) as agent:
            show_turn(agent, agent.stream(question))
    tell("\nNothing of this was kept. `everthread chat` starts your own conversation.")
