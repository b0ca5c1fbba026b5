"""Whatever does not cross is listed, with its place and the reason."""

from typing import NamedTuple


class Loss(NamedTuple):
    path: str
    reason: str


class Losses(list[Loss]):
    def add(self, path: str, reason: str) -> None:
        self.append(Loss(path, reason))
