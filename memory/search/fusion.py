"""Reciprocal rank fusion: picks the candidates from the arms' rankings."""

from collections.abc import Iterable

Rankings = dict[str, list[int]]

_RRF_K = 20


def ranks_by_item(rankings: Rankings) -> dict[int, dict[str, int]]:
    """Each item's rank, from 1, in each arm that found it."""
    ranks: dict[int, dict[str, int]] = {}
    for arm, ids in sorted(rankings.items()):
        for rank, item_id in enumerate(ids, 1):
            ranks.setdefault(item_id, {}).setdefault(arm, rank)
    return ranks


def votes(ranks: Iterable[int]) -> float:
    """1 for a first place, and less for each later one."""
    return sum((_RRF_K + 1) / (_RRF_K + rank) for rank in ranks)


def fuse(rankings: Rankings, count: int) -> list[int]:
    ranks = ranks_by_item(rankings)
    return sorted(ranks, key=lambda key: (-votes(ranks[key].values()), -key))[:count]
