"""Counters since start-up, in Prometheus's text format."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from crosswire.addon.telemetry.usage import Outcome

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
MAX_MODELS = 100
_BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
_LABELS = ("route", "provider", "model", "client_protocol", "provider_protocol")
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_COUNTERS = {
    "failed": ("failures", "Requests that failed, streams that broke included."),
    "attempts": ("attempts", "Requests sent to providers, retries included."),
    "losses": ("losses", "Hints that translation dropped."),
    "input_tokens": ("input_tokens", "Input tokens, cached ones included."),
    "cached_tokens": ("cached_tokens", "Input tokens read from a cache."),
    "cache_write_tokens": ("cache_write_tokens", "Input tokens written to a cache."),
    "output_tokens": ("output_tokens", "Output tokens, reasoning included."),
    "reasoning_tokens": ("reasoning_tokens", "Output tokens spent on reasoning."),
}


@dataclass(slots=True)
class _Series:
    statuses: defaultdict[int, int] = field(default_factory=lambda: defaultdict(int))
    counters: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_COUNTERS, 0))
    buckets: list[int] = field(default_factory=lambda: [0] * (len(_BUCKETS) + 1))
    seconds: float = 0.0


class Metrics:
    def __init__(self) -> None:
        self.in_flight = 0
        self._models: set[str] = set()
        self._series: defaultdict[tuple[str, ...], _Series] = defaultdict(_Series)

    def observe(self, outcome: Outcome) -> None:
        # Model names come from clients. Failures get half of the room, so that mistyped names cannot take it all.
        model = outcome.upstream_model[:200]
        if len(self._models) < (MAX_MODELS // 2 if outcome.failed else MAX_MODELS):
            self._models.add(model)
        elif model not in self._models:
            model = "other"
        protocols = (outcome.client_protocol or "", outcome.provider_protocol or "")
        series = self._series[outcome.route, outcome.provider, model, *protocols]
        series.statuses[outcome.status] += 1
        series.buckets[bisect_left(_BUCKETS, outcome.seconds)] += 1
        series.seconds += outcome.seconds
        for attribute in _COUNTERS:
            series.counters[attribute] += max(getattr(outcome, attribute), 0)

    def render(self) -> bytes:
        return "".join(f"{line}\n" for line in self._lines()).encode(errors="replace")

    def _lines(self) -> Iterator[str]:
        labelled = {_labels(values): series for values, series in self._series.items()}
        yield _heading("requests_in_flight", "gauge", "Requests being answered now.")
        yield f"crosswire_requests_in_flight {self.in_flight}"
        yield _heading("requests_total", "counter", "Finished requests, by the status that the client got.")
        for labels, series in labelled.items():
            for status, count in series.statuses.items():
                yield f'crosswire_requests_total{{{labels},status="{status}"}} {count}'
        for attribute, (name, meaning) in _COUNTERS.items():
            yield _heading(f"{name}_total", "counter", meaning)
            for labels, series in labelled.items():
                yield f"crosswire_{name}_total{{{labels}}} {series.counters[attribute]}"
        yield _heading("request_duration_seconds", "histogram", "Time to the end of the reply.")
        for labels, series in labelled.items():
            for bound, count in zip((*_BUCKETS, "+Inf"), accumulate(series.buckets), strict=True):
                yield f'crosswire_request_duration_seconds_bucket{{{labels},le="{bound}"}} {count}'
            yield f"crosswire_request_duration_seconds_sum{{{labels}}} {series.seconds}"
            yield f"crosswire_request_duration_seconds_count{{{labels}}} {sum(series.buckets)}"


def _labels(values: tuple[str, ...]) -> str:
    return ",".join(f'{name}="{value.translate(_ESCAPES)}"' for name, value in zip(_LABELS, values, strict=True))


def _heading(name: str, kind: str, meaning: str) -> str:
    return f"# HELP crosswire_{name} {meaning}\n# TYPE crosswire_{name} {kind}"
