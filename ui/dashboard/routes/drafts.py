"""Takes erased phrases out of the drafts that a browser keeps."""

from typing import Annotated

from fastapi import APIRouter, Body

from ..forms import CurrentHub

router = APIRouter(prefix="/ui")


@router.post("/drafts/sift")
def sift(
    hub: CurrentHub, texts: Annotated[list[str], Body()], erasures: Annotated[int, Body()]
) -> list[str]:
    """`erasures` is how many there had been when the texts were last checked."""
    return [hub.erased.without(text, since=erasures) for text in texts]
