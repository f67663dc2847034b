"""The agent's personalities: an editor, and each version as a diff."""

import difflib

from .....agent import COMMON
from ...forms import CurrentAgent, FormField, FormResult, Undo, as_typed
from ...markup import Markup, render
from ...page import ViewRouter

router = ViewRouter()

_VERSIONS = 20
_NEW = "---\ndescription: \n---\n"


@router.view("memory/me/personalities")
def personalities(agent: CurrentAgent, name: str = "") -> Markup:
    known, name = agent.memory.personalities.all(), name.strip().casefold() or COMMON
    versions = agent.memory.personalities.versions(name) if name in known else []
    before = ["", *(each.source for each in versions)]
    changes = list(zip(before, versions, strict=False))[::-1][:_VERSIONS]
    return render(
        "memory/personalities",
        names=list(known),
        name=name,
        source=known[name].source if name in known else _NEW,
        versions=[(each, _diff(old, each.source)) for old, each in changes],
        zone=agent.memory.zone,
    )


@router.post("/personalities/save")
def save(
    agent: CurrentAgent, id: FormField, source: FormField = "", opened: FormField = ""
) -> FormResult:
    """What has changed since the editor read `opened` is merged in."""
    kept = agent.memory.personalities
    if id not in kept.all():
        kept.save(id, as_typed(source))
        return FormResult("Saved.")
    last = kept.versions(id)[-1]
    kept.save(id, as_typed(source), edited_from=as_typed(opened))
    return FormResult("Saved.", undo=Undo("personalities/restore", {"id": id, "version": last.id}))


@router.post("/personalities/restore")
def restore(agent: CurrentAgent, id: FormField, version: FormField) -> FormResult:
    agent.memory.personalities.restore(id, version)
    return FormResult("That version is back.")


def _diff(old: str, new: str) -> str:
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), n=1)
    return "\n".join(line.rstrip() for line in list(lines)[2:])
