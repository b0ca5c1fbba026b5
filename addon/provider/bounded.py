"""Limits the tables whose keys come from clients, such as models' names."""

from itertools import islice


def forget_oldest[K, V](table: dict[K, V], *, keep: int) -> None:
    excess = max(len(table) - keep, 0)
    for key in list(islice(table, excess)):
        del table[key]
