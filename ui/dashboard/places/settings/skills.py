"""Skills: listed, read, installed after they have been seen, and removed."""

from .....config.errors import InputError
from .....config.members import require_owner
from .....tools.skills.installing import find_skills
from ...forms import CurrentAgent, FormField, FormResult
from ...markup import Markup, render
from ...page import ViewRouter

router = ViewRouter()

# A source is read with the owner's access to folders and to git.
_INSTALL = "install skills"


@router.view("settings/skills", "Skills", order=45, live=False)
def skills(agent: CurrentAgent) -> Markup:
    found = agent.integrations.skills
    return render(
        "settings/skills", skills=found.all().values(), own=found.folder, problems=found.problems()
    )


@router.post("/skills/review")
def review(agent: CurrentAgent, source: FormField = "", name: FormField = "") -> FormResult:
    require_owner(agent.home, _INSTALL)
    offers = find_skills(source, name)
    return FormResult(sheet=render("settings/skill_review", source=source, offers=offers))


@router.post("/skills/install")
def install(
    agent: CurrentAgent, source: FormField, name: FormField, digest: FormField
) -> FormResult:
    require_owner(agent.home, _INSTALL)
    if not (seen := [each for each in find_skills(source, name) if each.digest == digest]):
        raise InputError(f"{name} has changed since you read it. Close this, and review it again.")
    return FormResult(f"Installed {seen[0].install(agent.integrations.skills).name}.")


@router.post("/skills/remove")
def remove(agent: CurrentAgent, name: FormField) -> FormResult:
    agent.integrations.skills.remove(name)
    return FormResult(f"Removed {name}.")
