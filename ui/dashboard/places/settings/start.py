"""The first steps: a model, the time zone, a history, and what was learned from it."""

from .....models.tiers import is_configured
from ...forms import CurrentAgent
from ...markup import Markup, render
from ...page import ViewRouter
from ..memory.importing import CurrentImports, import_form, learned

router = ViewRouter()


@router.view("settings/start", "Get started", order=5)
def start(agent: CurrentAgent, imports: CurrentImports) -> Markup:
    settings = agent.settings
    return render(
        "settings/start",
        model=settings.model,
        is_connected=is_configured(settings.model),
        zone=str(settings.zone),
        has_zone=bool(settings.timezone),
        form=import_form(imports),
        learned=learned(agent),
    )
