"""What a section gives back when it is built."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Refresh(NamedTuple):
    """What to run when the section is shown."""

    function: Callable[..., Any]
    outputs: Any
    inputs: Sequence[Any] = ()
