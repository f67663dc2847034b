"""The view that chooses the voice."""

from fastapi import Request

from .....config.editing import update_settings
from .....config.loading import load_settings
from .....models.voice import LOCAL_VOICE
from ...forms import CurrentAgent, FormField, FormResult
from ...markup import Markup, render
from ...page import ViewRouter

router = ViewRouter()


@router.view("settings/voice", "Voice", order=26, live=False)
def voice(agent: CurrentAgent, request: Request) -> Markup:
    saved = load_settings(agent.home)
    return render(
        "settings/voice",
        chosen=saved.voice,
        usual=LOCAL_VOICE,
        checks=agent.voice.health_checks(agent.home, saved),
        telegram=load_settings(request.app.state.agents.served.home).telegram,
    )


@router.post("/voice/choose")
def choose(
    agent: CurrentAgent,
    name: FormField = "",
    speaker: FormField = "",
    base_url: FormField = "",
    api_key: FormField = "",
) -> FormResult:
    typed = {"name": name, "speaker": speaker, "base_url": base_url}
    changes = {f"voice.{key}": value.strip() or None for key, value in typed.items()}
    if api_key.strip():
        changes["voice.api_key"] = api_key
    update_settings(agent.home, changes)
    return FormResult("Saved. Press Listen to hear it.")


@router.post("/voice/reset")
def reset(agent: CurrentAgent) -> FormResult:
    update_settings(agent.home, {"voice": None})
    return FormResult("The usual voice speaks again, on this machine.")


@router.post("/voice/telegram")
def answer_voice_notes(agent: CurrentAgent, on: FormField) -> FormResult:
    return FormResult(agent.config.set("telegram.voice_replies", on))
