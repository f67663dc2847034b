"""What every layer's health checks report to `everthread doctor`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    """One row of the report."""

    name: str
    status: Literal["ok", "note", "fault"]
    detail: str
