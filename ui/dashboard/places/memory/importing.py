"""The view that imports histories and documents, and the export."""

import shutil
import tempfile
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, Form, Request, UploadFile
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from .....agent import Agent
from ...advice import FIELDS
from ...forms import CurrentAgent, CurrentHub, FormField, FormResult
from ...imports import UploadedImports
from ...markup import Markup, render
from ...page import ViewRouter

router = ViewRouter()

Tick = Annotated[bool, Form()]
_SHOWN = 8


def _imports(hub: CurrentHub, request: Request) -> UploadedImports:
    known = request.app.state.imports
    imports = known.get(hub) or known.setdefault(hub, UploadedImports(hub))
    imports.sweep()
    return imports


CurrentImports = Annotated[UploadedImports, Depends(_imports)]


@router.view("memory/import", "Import", order=90)
def importing(agent: CurrentAgent, request: Request, imports: CurrentImports) -> Markup:
    export = f"/ui/export?{urlencode({'agent': request.query_params.get('agent', '')})}"
    return render("import/view", form=import_form(imports), learned=learned(agent), export=export)


def import_form(imports: UploadedImports) -> Markup:
    return render("import/form", imports=imports, run=imports.run, labels=FIELDS)


def learned(agent: Agent) -> Markup:
    """What is known so far, and what is still to be read. With nothing stored, it is empty."""
    memory = agent.memory
    threads = [each for each in agent.threads.all() if each.messages]
    facts, status = memory.known(_SHOWN), agent.background.status()
    if not (threads or facts or status.withheld or status.backlog.texts):
        return Markup()
    return render(
        "import/learned",
        messages=sum(each.messages for each in threads),
        threads=sorted(threads, key=lambda each: -each.messages),
        people=memory.entities.all(_SHOWN),
        facts=facts,
        status=status,
        extracts=memory.extracts,
        cost=memory.extraction_estimate(),
        shown=_SHOWN,
    )


@router.post("/import/upload")
def upload(_: CurrentAgent, imports: CurrentImports, files: list[UploadFile]) -> FormResult:
    for each in files:
        imports.add(each.filename or "upload", each.file)
    return FormResult()


@router.post("/import/clear")
def clear(_: CurrentAgent, imports: CurrentImports) -> FormResult:
    imports.clear()
    return FormResult()


@router.post("/import/start")
def start(
    agent: CurrentAgent,
    request: Request,
    imports: CurrentImports,
    me: FormField = "",
    order: FormField = "",
    into: FormField = "",
    learn: Tick = False,
    replace: Tick = False,
    trust: Tick = False,
    erased: Tick = False,
) -> FormResult:
    if into := into.strip():
        agents = request.app.state.agents
        if into not in agents.names():
            agents.served.fork(into)
        agent = agents.get(into)
    options = {
        "me": me.strip() or None,
        "date_order": order or None,
        "same_name": "replace" if replace else "keep",
        "extract": None if learn else False,
        "trust": trust,
        "include_erased": erased,
    }
    imports.start(agent, into, options)
    return FormResult()


@router.post("/import/learn")
def permit_learning(agent: CurrentAgent) -> FormResult:
    agent.memory.permit_extraction()
    return FormResult("They are being read in the background.")


@router.get("/export")
def export(agent: CurrentAgent) -> FileResponse:
    agent.home.uploads.mkdir(mode=0o700, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=agent.home.uploads))
    try:
        agent.transfer.export(scratch / "export")
        path = shutil.make_archive(str(scratch / "everthread-export"), "zip", scratch / "export")
    except BaseException:
        shutil.rmtree(scratch)
        raise
    removal = BackgroundTask(shutil.rmtree, scratch, ignore_errors=True)
    return FileResponse(path, filename=Path(path).name, background=removal)
