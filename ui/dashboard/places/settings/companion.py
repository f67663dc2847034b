"""The view that makes and revokes companions' tokens. Abilities are switched on at the desktop."""

from ...forms import CurrentAgent, FormField, FormResult
from ...markup import Markup, render
from ...page import ViewRouter

router = ViewRouter()


@router.view("settings/companion", "Companion", order=49)
def companion(agent: CurrentAgent) -> Markup:
    return render(
        "settings/companion", links=agent.companions.links.all(), days=agent.companions.keep_days
    )


@router.post("/companion/token")
def make_token(agent: CurrentAgent, name: FormField) -> FormResult:
    token = agent.companions.links.add(name.strip())
    return FormResult(sheet=render("settings/companion_token", token=token))


@router.post("/companion/revoke")
def revoke(agent: CurrentAgent, name: FormField) -> FormResult:
    agent.companions.links.revoke(name)
    return FormResult(f"{name} can no longer connect.")
