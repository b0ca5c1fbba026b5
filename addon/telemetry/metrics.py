"""Counters since start-up, for Prometheus.

A request only adds to plain numbers here, which costs far less than prometheus-client's locked counters would.
That library writes them out when /metrics is asked for, and is imported only then, to keep start-up quick.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TYPE_CHECKING

from crosswire.addon.telemetry.usage import Outcome

if TYPE_CHECKING:
    from prometheus_client import Metric

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
MAX_MODELS = 100
_BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
_LABELS = ("route", "provider", "model", "client_protocol", "provider_protocol")
# For each attribute of an `Outcome`, its counter's name and meaning.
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
    """The totals for one combination of labels."""

    statuses: defaultdict[int, int] = field(default_factory=lambda: defaultdict(int))
    counters: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_COUNTERS, 0))
    buckets: list[int] = field(default_factory=lambda: [0] * (len(_BUCKETS) + 1))
    seconds: float = 0.0


class Metrics:
    """A prometheus-client collector."""

    def __init__(self) -> None:
        self.in_flight = 0
        self._reused_items = 0
        self._models: set[str] = set()
        self._series: defaultdict[tuple[str, ...], _Series] = defaultdict(_Series)

    def observe(self, outcome: Outcome) -> None:
        labels = (
            outcome.route,
            outcome.provider,
            self._model_label(outcome),
            outcome.client_protocol or "",
            outcome.provider_protocol or "",
        )
        series = self._series[labels]
        series.statuses[outcome.status] += 1
        series.buckets[bisect_left(_BUCKETS, outcome.seconds)] += 1
        series.seconds += outcome.seconds
        for attribute in _COUNTERS:
            amount = getattr(outcome, attribute)
            if amount > 0:
                series.counters[attribute] += amount

    def count_reused(self, items: int) -> None:
        self._reused_items += items

    def _model_label(self, outcome: Outcome) -> str:
        """Model names come from clients, so their number is bounded."""
        model = outcome.upstream_model[:200]
        if model in self._models:
            return model
        room = MAX_MODELS
        if outcome.failed:
            room //= 2  # Mistyped names must leave room for the models that work.
        if len(self._models) >= room:
            return "other"
        self._models.add(model)
        return model

    def render(self) -> bytes:
        from prometheus_client import generate_latest

        return generate_latest(self)

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

        # A name in routes.yaml may hold half of a surrogate pair, which UTF-8 cannot carry.
        labelled = [
            ([label.encode(errors="replace").decode() for label in labels], series)
            for labels, series in self._series.items()
        ]

        yield GaugeMetricFamily("crosswire_requests_in_flight", "Requests being answered now.", value=self.in_flight)
        yield CounterMetricFamily("crosswire_reused_items", "History items that were known.", value=self._reused_items)

        requests = CounterMetricFamily(
            "crosswire_requests", "Finished requests, by the status that the client got.", labels=[*_LABELS, "status"]
        )
        for labels, series in labelled:
            for status, count in series.statuses.items():
                requests.add_metric([*labels, str(status)], count)
        yield requests

        for attribute, (name, meaning) in _COUNTERS.items():
            counter = CounterMetricFamily(f"crosswire_{name}", meaning, labels=_LABELS)
            for labels, series in labelled:
                counter.add_metric(labels, series.counters[attribute])
            yield counter

        durations = HistogramMetricFamily(
            "crosswire_request_duration_seconds", "Time to the end of the reply.", labels=_LABELS
        )
        bounds = [*map(str, _BUCKETS), "+Inf"]
        for labels, series in labelled:
            durations.add_metric(labels, list(zip(bounds, accumulate(series.buckets), strict=True)), series.seconds)
        yield durations
