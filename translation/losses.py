"""Whatever does not cross is listed, with its place and the reason."""

from typing import NamedTuple

MAX_LISTED = 1000


class Loss(NamedTuple):
    path: str
    reason: str


class Losses(list[Loss]):
    def add(self, path: str, reason: str) -> None:
        if len(self) < MAX_LISTED:
            self.append(Loss(path, reason))
        elif len(self) == MAX_LISTED:
            self.append(Loss("request", f"there are more losses than the {MAX_LISTED:,} that are listed"))
