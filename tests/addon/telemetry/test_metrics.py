import re

from crosswire.addon.telemetry.metrics import MAX_MODELS, Metrics
from crosswire.addon.telemetry.usage import Outcome

LABELS = 'client_protocol="openai_responses",model="m",provider="p",provider_protocol="",route="r"'


def test_outcomes_add_up_in_counters_and_a_cumulative_histogram():
    metrics = Metrics()
    metrics.in_flight += 2
    where = {"route": "r", "provider": "p", "upstream_model": "m", "client_protocol": "openai_responses"}
    metrics.observe(Outcome(status=200, seconds=0.5, attempts=1, input_tokens=10, **where))
    metrics.observe(Outcome(status=200, seconds=900, attempts=3, input_tokens=5, **where))
    metrics.observe(Outcome(status=429, failed=True, seconds=2, input_tokens=-1, **where))
    # Labels come in alphabetical order, so `le` is moved to the end.
    text = re.sub(r'(,le=".*?")(.*)\}', r"\2\1}", metrics.render().decode())
    assert set(text.replace(LABELS, "...").splitlines()) >= {
        "crosswire_requests_in_flight 2.0",
        "# TYPE crosswire_requests_total counter",
        'crosswire_requests_total{...,status="200"} 2.0',
        'crosswire_requests_total{...,status="429"} 1.0',
        "crosswire_failures_total{...} 1.0",
        "crosswire_attempts_total{...} 4.0",
        "crosswire_input_tokens_total{...} 15.0",
        'crosswire_request_duration_seconds_bucket{...,le="0.25"} 0.0',
        'crosswire_request_duration_seconds_bucket{...,le="0.5"} 1.0',
        'crosswire_request_duration_seconds_bucket{...,le="600"} 2.0',
        'crosswire_request_duration_seconds_bucket{...,le="+Inf"} 3.0',
        "crosswire_request_duration_seconds_sum{...} 902.5",
        "crosswire_request_duration_seconds_count{...} 3.0",
    }


def test_a_model_name_stays_inside_its_label():
    metrics = Metrics()
    metrics.observe(Outcome(status=200, upstream_model='a"} 1\nb\\'))
    assert rb'model="a\"} 1\nb\\",' in metrics.render()


def test_model_labels_are_bounded_and_failures_leave_room_for_models_that_work():
    metrics = Metrics()
    for status in (404, 200):
        for number in range(500):
            metrics.observe(Outcome(status=status, failed=status != 200, upstream_model=f"{status}-{number}"))
    counts = re.findall(r'requests_total\{.*,model="(.*?)".* (\d+)', metrics.render().decode())
    models = {model for model, _ in counts}
    assert len(models) == MAX_MODELS + 1 and {"200-0", "other"} <= models
    assert sum(int(count) for _, count in counts) == 1000
