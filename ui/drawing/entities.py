"""An entity in the middle, and those named with it on a ring around."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...memory.entities.entities import Entity, Overview

_ACROSS, _DOWN = 200, 175


@dataclass(frozen=True)
class Spot:
    entity: Entity
    x: int
    y: int


@dataclass(frozen=True)
class Link:
    one: Spot
    other: Spot
    strength: int

    @property
    def width(self) -> float:
        return min(6, 1 + math.log2(self.strength))


@dataclass(frozen=True)
class Web:
    spots: list[Spot]
    links: list[Link]


def web_around(centre: Overview, neighbours: Sequence[Overview]) -> Web:
    spots = {centre.entity.id: Spot(centre.entity, 0, 0)}
    for place, each in enumerate(neighbours):
        angle = math.tau * (place + 0.25) / len(neighbours)
        x, y = _ACROSS * math.sin(angle), -_DOWN * math.cos(angle)
        spots[each.entity.id] = Spot(each.entity, round(x), round(y))
    links = {
        frozenset((each.entity.id, tie.entity.id)): Link(
            spots[each.entity.id], spots[tie.entity.id], tie.strength
        )
        for each in (*neighbours, centre)
        for tie in each.ties
        if tie.entity.id in spots
    }
    return Web(list(spots.values()), list(links.values()))
