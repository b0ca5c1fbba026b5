"""What this process is doing and has lately done, for the status page. It keeps no prompt of a finished request."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from crosswire.addon.telemetry import totals
from crosswire.addon.telemetry.transcript import Transcript, status_and_code
from crosswire.addon.telemetry.usage import Outcome

MAX_RECENT = 1000


class LastError(NamedTuple):
    time: float
    model: str
    status_and_code: str  # A provider's own words may quote the prompt.


class Activity:
    def __init__(self) -> None:
        self.under_way: dict[int, Transcript] = {}  # By `id`, oldest first.
        self.recent: deque[Outcome] = deque(maxlen=MAX_RECENT)
        self.last_errors: dict[str, LastError] = {}  # By provider.
        self.observers: list[Callable[[Outcome], None]] = []

    def begin(self, transcript: Transcript) -> None:
        self.under_way[id(transcript)] = transcript

    def end(self, transcript: Transcript) -> None:
        del self.under_way[id(transcript)]
        for call in transcript.calls:
            if call.failure:
                self.last_errors[call.provider] = LastError(time.time(), call.model, status_and_code(call.failure))

    def record(self, outcome: Outcome) -> None:
        self.recent.append(outcome)
        for observe in self.observers:
            observe(outcome)


def closing_line(outcomes: Iterable[Outcome]) -> str:
    """What `crosswire run` ends with."""
    total = totals.added([totals.figures_of(outcome.row()) for outcome in outcomes])
    if not total.requests:
        return "no requests"
    requests = f"{total.requests:,} requests"
    if total.requests == 1:
        requests = "1 request"
    if total.failures:
        requests += f" ({total.failures:,} failed)"
    cost = "no known price"
    if total.cost is not None:
        cost = dollars(total.cost)
        if total.unpriced_requests:
            cost += f" and {total.unpriced_requests:,} with no known price"
    tokens = f"{total.input_tokens:,} tokens in, {total.output_tokens:,} out"
    return f"{requests}, {tokens}, {total.cache_hit_rate or 0:.0%} cache hits, {cost}"


def dollars(amount: float) -> str:
    if 0 < amount < 0.0001:
        return f"${amount:.6f}"
    if 0 < amount < 1:
        return f"${amount:.4f}"
    return f"${amount:,.2f}"
