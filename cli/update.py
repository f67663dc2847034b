"""`everthread update`, and the steps that it has each release run."""

import json
import os
from pathlib import Path

from ..config.errors import EverthreadError
from .command import Commands, CurrentHome
from .output import Report, show, tell

app = Commands()


@app.command()
def update(home: CurrentHome) -> Report:
    """Back up, install the next release, migrate and check. If any of it fails, go back."""
    from .installation import updating

    if home.member:
        raise EverthreadError("Only the owner of this install can update it.")
    if release := updating.update(home, tell):
        return {"updated": True, "release": release.title}, f"Updated to {release.title}."
    return {"updated": False}, "Everthread is up to date."


# An older release runs `check` and `migrate` of a newer one. Keep their arguments and output.
steps = Commands(name="update-step", hidden=True)
app.add_typer(steps)


@steps.command()
def prepare(home: CurrentHome, stand_in: Path) -> None:
    """Back every agent up, and print their homes and the faults that they have already."""
    from ..agent import upgrading

    homes = upgrading.every_home(home)
    on_server = upgrading.back_up(homes, stand_in)
    faults = {str(each.root): upgrading.faults_of(each) for each in homes}
    show(json.dumps({"homes": [*faults], "on_server": on_server, "faults": faults}))


@steps.command()
def check(homes: list[Path]) -> None:
    """Open these agents, which migrates them, and print the faults of each."""
    import compileall

    from ..agent import Agent, upgrading
    from ..agent.messaging import server  # noqa: F401
    from ..config.paths import Home
    from ..ui.server import WebServer

    # A backup in the new format would outlast an update that is undone.
    os.environ["EVERTHREAD_BACKUP__ENABLED"] = "false"
    # Much is imported only when it is used, so at least its syntax is checked.
    for folder in Path(__file__).parents[1].glob("[!.]*/py.typed"):
        if not compileall.compile_dir(folder.parent, quiet=1):
            raise EverthreadError(f"A file in {folder.parent} is not valid Python.")
    for number, root in enumerate(homes):
        with Agent(Home.at(root), background=False) as agent:
            if number == 0:
                WebServer(agent)
    show(json.dumps({str(root): upgrading.faults_of(Home.at(root)) for root in homes}))


@steps.command()
def migrate(home: CurrentHome) -> None:
    """Migrate the record, in one transaction."""
    from ..agent import upgrading

    upgrading.migrate(home)
