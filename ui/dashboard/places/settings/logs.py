"""The logs. They are fed by `live/views.py`."""

from ...markup import Markup, render
from ...page import ViewRouter

router = ViewRouter()


@router.view("settings/logs", "Logs", order=85, live=False)
def logs() -> Markup:
    return render("logs")
