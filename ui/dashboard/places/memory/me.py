"""What stands in every prompt: the pins and the profile, and the nights that wrote it."""

from .....config.wording import counted
from .....features.consolidation.profile import by_heading
from ...forms import CurrentAgent, FormField, FormResult, Undo
from ...markup import Markup, address, render
from ...page import ViewRouter

router = ViewRouter()

_PAST_LINES, _NOTES = 10, 10
_TOPICS = {"health": "Health", "instruction": "Instructions", "identity": "You and yours"}


@router.view("memory/me", "Me", order=20)
def me(agent: CurrentAgent) -> Markup:
    profile = agent.night.profile
    lines = profile.lines()
    gone = [each for each in profile.history() if each.state in ("fallen", "removed", "undone")]
    cited = agent.inspection.items({key for line in lines for key in line.facts})
    return render(
        "memory/me",
        pins=agent.pins.all(),
        topics=_TOPICS,
        profile=by_heading(lines),
        facts={int(hit.id): hit for hit in cited},
        gone=gone[::-1][:_PAST_LINES],
        zone=agent.memory.zone,
    )


@router.view("memory/me/nights")
def nights(agent: CurrentAgent) -> Markup:
    night = agent.night
    return render(
        "memory/nights",
        pending=night.journal.pending(),
        runs=night.journal.runs(),
        notes=night.thinking.notes(_NOTES),
        problems=night.events.problems(),
        zone=agent.memory.zone,
    )


@router.post("/pins/add")
def pin(agent: CurrentAgent, text: FormField = "") -> FormResult:
    return FormResult("Pinned.", undo=Undo("pins/remove", {"id": agent.pins.add(text).id}))


@router.post("/pins/edit")
def edit_pin(agent: CurrentAgent, id: FormField, text: FormField = "") -> FormResult:
    agent.pins.edit(id, text)
    return FormResult("The pin is changed.", undo=Undo("pins/restore", {"id": id}))


@router.post("/pins/remove")
def unpin(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.pins.remove(id)
    return FormResult("Unpinned. It is still remembered.", undo=Undo("pins/restore", {"id": id}))


@router.post("/pins/restore")
def restore_pin(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.pins.restore(id)
    return FormResult("The pin is back.")


@router.post("/profile/edit")
def edit_line(
    agent: CurrentAgent, id: FormField, text: FormField = "", heading: FormField = ""
) -> FormResult:
    agent.night.profile.edit(id, text, heading)
    return FormResult("The line is changed.", undo=Undo("profile/restore", {"id": id}))


@router.post("/profile/remove")
def remove_line(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.night.profile.remove(id)
    said = "The line is removed. Its facts stay."
    return FormResult(said, undo=Undo("profile/restore", {"id": id}))


@router.post("/profile/restore")
def restore_line(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.night.profile.restore(id)
    return FormResult("The line is back.")


@router.post("/night/run")
def consolidate(agent: CurrentAgent) -> FormResult:
    if not (runs := agent.night.run()):
        return FormResult(agent.night.why_idle())
    applied = sum(each.status == "applied" for run in runs for each in run.entries)
    asks = any(each.status == "waiting" for run in runs for each in run.entries)
    said = f"Done, with {counted(applied, 'change')}."
    return FormResult(said, go=address("memory/me/nights")) if asks else FormResult(said)


@router.post("/night/answer")
def answer(agent: CurrentAgent, id: FormField, accept: FormField = "") -> FormResult:
    entry = agent.night.journal.answer(id, accept=bool(accept))
    if not accept:
        return FormResult("Left as it is.", undo=Undo("night/reopen", {"id": id}))
    if entry.action == "skill":
        return FormResult("The skill is kept.")
    return FormResult("Done.", undo=Undo("night/undo", {"id": id}))


@router.post("/night/reopen")
def reopen(agent: CurrentAgent, id: FormField) -> FormResult:
    agent.night.journal.reopen(id)
    return FormResult("It waits for you again.")


@router.post("/night/undo")
def undo(agent: CurrentAgent, id: FormField) -> FormResult:
    return FormResult(f"Undone: {counted(len(agent.night.journal.undo(id)), 'change')}.")
