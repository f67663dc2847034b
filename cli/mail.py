"""`everthread mail`."""

from .command import Commands, CurrentAgent
from .output import Report

app = Commands()
mail = app.group("mail", "Fetch mail into memory. `accounts connect mail` sets it up.")


@mail.command()
def sync(agent: CurrentAgent) -> Report:
    """Fetch what is new now. `serve` does that by itself."""
    report = agent.mail.sync()
    return report, str(report)
