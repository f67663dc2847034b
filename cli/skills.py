"""`everthread skills`"""

import typer

from .command import JsonOption, YesOption, command_group, opened
from .output import confirm, report, table, tell

app = typer.Typer()
skills = command_group(app, "skills", "Instructions that the agent loads when it needs them.")


@skills.command("list")
def list_skills(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the skills."""
    with opened(context) as agent:
        found = agent.integrations.skills.all().values()
        for problem in agent.integrations.skills.problems():
            tell(problem)
        rows = [{"name": s.name, "description": s.description, "folder": s.folder} for s in found]
        text = table(("name", "description"), ((s.name, s.description) for s in found))
        report(as_json, rows, text if found else "There are no skills.")


@skills.command("show")
def show_skill(context: typer.Context, name: str, as_json: JsonOption = False) -> None:
    """Show a skill as the model reads it."""
    with opened(context) as agent:
        skill = agent.integrations.skills.get(name)
        report(as_json, skill, skill.instructions())


@skills.command("add")
def add_skill(context: typer.Context, folder: str, as_json: JsonOption = False) -> None:
    """Copy in a folder that has a SKILL.md. Read it first: the agent will trust it."""
    with opened(context) as agent:
        skill = agent.integrations.skills.add(folder)
        report(as_json, skill, f"Added {skill.name}.")


@skills.command("remove")
def remove_skill(
    context: typer.Context, name: str, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Delete a skill's folder."""
    confirm(f"Delete the skill {name} and its files?", yes)
    with opened(context) as agent:
        agent.integrations.skills.remove(name)
        report(as_json, {"removed": name}, f"Removed {name}.")
