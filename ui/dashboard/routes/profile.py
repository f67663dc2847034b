"""Editing a line of the profile."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from ..forms import CurrentAgent, FormField, FormResult, fragment

router = APIRouter(prefix="/ui/profile")


@router.get("/edit")
def offer_editing(agent: CurrentAgent, id: str) -> HTMLResponse:
    return fragment("profile_line", line=agent.night.profile.line(id))


@router.post("/edit")
def edit(
    agent: CurrentAgent, id: FormField, text: FormField = "", heading: FormField = ""
) -> FormResult:
    agent.night.profile.edit(id, text, heading)
    return FormResult("Saved.")
