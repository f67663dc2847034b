"""Commands for what stands in every prompt."""

from typing import Annotated

import typer

from .command import Commands, CurrentAgent, IdArgument
from .output import Report, presenters

Words = Annotated[str, typer.Argument(help="One sentence.")]

app = Commands()
pins = app.group("pins", "Health facts, family and standing instructions, kept in every prompt.")


@pins.command("list")
def list_pins(agent: CurrentAgent) -> Report:
    """Each pin, with its date."""
    found = agent.pins.all()
    return found, presenters.pins(found)


@pins.command()
def add(
    agent: CurrentAgent,
    text: Words,
    topic: Annotated[str | None, typer.Option(help="health, instruction or identity.")] = None,
) -> Report:
    """Pin a fact or an instruction. It needs no chat model."""
    pin = agent.pins.add(text, topic)
    return pin, presenters.pins([pin])


@pins.command()
def edit(agent: CurrentAgent, pin_id: IdArgument, text: Words) -> Report:
    """Put other words in a pin's place."""
    pin = agent.pins.edit(pin_id, text)
    return pin, presenters.pins([pin])


@pins.command()
def remove(agent: CurrentAgent, pin_id: IdArgument) -> Report:
    """Unpin it. It is still remembered."""
    pin = agent.pins.remove(pin_id)
    return pin, presenters.unpinned(pin)


@pins.command()
def restore(agent: CurrentAgent, pin_id: IdArgument) -> Report:
    """Take back the unpinning or the edit of a pin, given the id that it had."""
    pin = agent.pins.restore(pin_id)
    return pin, presenters.pins([pin])
