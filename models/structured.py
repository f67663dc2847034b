"""Reads JSON out of a model's answer.

No request asks for `response_format`: servers differ in what they accept, and all of them can
write JSON when the prompt asks for it.
"""

import json
import re
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from ..config.errors import InvalidOutput
from .chat import Answer

Shape = TypeVar("Shape", bound=BaseModel)


def read_list(answer: Answer, key: str, shape: type[Shape]) -> list[Shape | None]:
    """The list under `key` in the answer's last such object, with None for each malformed entry."""
    if answer.truncated:
        raise InvalidOutput("The answer was cut off at the model's length limit.")
    text = answer.text.rpartition("</think>")[2]
    for start in reversed([*re.finditer(rf'"{key}"\s*:\s*(?=\[)', text)]):
        try:
            values, _ = json.JSONDecoder(strict=False).raw_decode(text, start.end())
        except (ValueError, RecursionError):
            continue
        entries = [_as(shape, value) for value in values]
        if any(entries) or not entries:
            return entries
    raise InvalidOutput(f'The answer holds no usable JSON list of "{key}".')


def _as(shape: type[Shape], value: object) -> Shape | None:
    if isinstance(value, dict):  # Models write null for any field that does not apply.
        value = {key: each for key, each in value.items() if each is not None}
    try:
        return shape.model_validate(value)
    except ValidationError:
        return None
