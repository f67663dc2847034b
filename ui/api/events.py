"""POST /events: a life event as a file, a form or JSON. The guard has checked the token."""

import asyncio
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.datastructures import UploadFile
from starlette.types import Message

from ...agent import Agent
from ...config.errors import InputError
from ...config.limits import storable
from ...features.ingest.event import EVENT_BYTES, LifeEvent
from ..http import body_within, error_response

_MOST_FIELDS = 10


class EventFields(BaseModel):
    """What a request says of its event, in the query, a form or JSON."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    text: str = ""
    name: str = "note"
    mine: bool = False
    link: str = ""
    id: str = ""
    time: datetime | None = None


def add(app: FastAPI, agent: Agent) -> None:
    @app.post("/events")
    async def receive(request: Request) -> JSONResponse:
        if (body := await body_within(request, EVENT_BYTES)) is None:
            message = f"An event is at most {EVENT_BYTES // 10**6} MB. Nothing was stored."
            return error_response(413, message)
        sent, data = await _unpack(request, body)
        time = sent.time and sent.time.replace(tzinfo=sent.time.tzinfo or agent.memory.zone)
        if time and not 1900 <= time.year <= datetime.now(UTC).year + 100:
            raise InputError("time: the year is out of range. Nothing was stored.")
        data = data or storable(sent.text).encode()
        event = LifeEvent(sent.name, data, sent.mine, sent.link, sent.id, time)
        report = asdict(await asyncio.to_thread(agent.night.events.add, event))
        shown = ("kind", "imported", "already_stored", "replaced", "erased", "path")
        return JSONResponse({key: report[key] for key in shown})


async def _unpack(request: Request, body: bytes) -> tuple[EventFields, bytes]:
    async def replay() -> Message:
        return {"type": "http.request", "body": body}

    fields: dict[str, Any] = dict(request.query_params)
    kind, data = request.headers.get("content-type", "").lower(), b""
    try:
        if kind.startswith("application/json"):
            fields |= EventFields.model_validate_json(body).model_dump(exclude_unset=True)
        elif kind.startswith("multipart/form-data"):
            async with Request(request.scope, replay).form(
                max_files=1, max_fields=_MOST_FIELDS
            ) as form:
                for key, value in form.items():
                    if isinstance(value, UploadFile):
                        data = await value.read()
                        fields.setdefault("name", value.filename or "note")
                    else:
                        fields[key] = value
        else:
            data = body
        sent = EventFields.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "the body"
        raise InputError(f"{where}: {fault['msg']}. Nothing was stored.") from None
    if data and sent.text:
        raise InputError("Send either a file or a text. Nothing was stored.")
    return sent, data
