"""Bounds the memory of all requests in flight together. Each is small enough alone, but many at once may not be."""

from crosswire.translation import Failure

MAX_BYTES_IN_FLIGHT = 256 << 20
_RETRY_AFTER_SECONDS = 1
_BYTES_PER_PIECE = 64  # Each piece of an upload is an object of its own, however small.


class Budget:
    def __init__(self, limit: int = MAX_BYTES_IN_FLIGHT) -> None:
        self.limit = limit
        self.used = 0


class Share:
    """What one request has taken of the budget."""

    __slots__ = ("_budget", "_taken", "_upload_size")

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._taken = 0
        self._upload_size = 0

    def take(self, size: int) -> None:
        """Raises `Failure` if there is no room."""
        budget = self._budget
        if budget.used + size > budget.limit:
            message = f"Crosswire is overloaded: its requests in flight hold {budget.limit >> 20} MiB. Try again."
            raise Failure(503, message, retry_after=_RETRY_AFTER_SECONDS)
        budget.used += size
        self._taken += size

    def grow_upload_to(self, size: int) -> None:
        """Takes room for the piece that has brought the request's body to `size`. Raises `Failure` if there is none."""
        self.take(size - self._upload_size + _BYTES_PER_PIECE)
        self._upload_size = size

    def has_plenty_for(self, size: int) -> bool:
        """Whether taking this much would leave half of the budget free."""
        return self._budget.used + size <= self._budget.limit // 2

    def release(self) -> None:
        self._budget.used -= self._taken
        self._taken = 0
