"""Whatever does not cross is listed, with its place and the reason."""

from typing import NamedTuple

MAX_LISTED = 1000


class Loss(NamedTuple):
    path: str
    reason: str


class Losses(list[Loss]):
    # Why something that the model was meant to read is left out. It is set even when the list is full.
    content_left_out: str | None = None

    def add_content(self, path: str, reason: str) -> None:
        self.content_left_out = self.content_left_out or reason
        self.add(path, reason)

    def add(self, path: str, reason: str) -> None:
        if len(self) < MAX_LISTED:
            self.append(Loss(path, reason))
        elif len(self) == MAX_LISTED:
            self.append(Loss("request", f"there are more losses than the {MAX_LISTED:,} that are listed"))

    def add_all(self, others: "Losses") -> None:
        self.content_left_out = self.content_left_out or others.content_left_out
        room = max(MAX_LISTED - len(self), 0)
        self.extend(others[:room])
        if len(others) > room:
            self.add(*others[room])  # That says that there are more.
