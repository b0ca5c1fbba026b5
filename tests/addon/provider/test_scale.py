"""The work of preparing a request grows with its size, and no faster. Work is counted in lines run, not in time."""

import sys

import pytest

from crosswire.addon.provider.prepare import prepare
from crosswire.translation.losses import Losses
from tests.addon.provider.test_prepare import sent
from tests.support.protocols import CHAT


def chain(length, last):
    definitions = {f"d{n}": {"$ref": f"#/$defs/d{n + 1}"} for n in range(length)} | {f"d{length}": last}
    schema = {"properties": {"a": {"$ref": "#/$defs/d0"}}, "required": ["a"], "$defs": definitions}
    return {"tools": [{"strict": True, "input_schema": schema}]}


def lines_run(destination, body):
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        prepare(body, destination, destination.profile, Losses())
    finally:
        sys.settrace(before)
    return count


def test_a_chain_of_references_costs_in_proportion_to_its_length(route):
    destination = route("preset: anthropic", client=CHAT)
    short, long = (lines_run(destination, chain(length, {"type": "string"})) for length in (50, 500))
    assert long < 11 * short


@pytest.mark.parametrize(("last", "is_strict"), [({"type": "string"}, True), ({"$ref": "#/$defs/d0"}, False)])
def test_a_long_chain_of_references_is_strict_unless_it_loops(route, last, is_strict):
    request, _ = sent(route("preset: anthropic", client=CHAT), chain(8000, last))
    assert ("strict" in request["tools"][0]) == is_strict


@pytest.mark.parametrize(
    "schema",
    [
        {"$defs": {"a.b": {"items": {"$ref": "#/$defs/a.b"}}}},
        {"$defs": {"a/b": {"items": {"$ref": "#/$defs/a~1b"}}}},
        {"anyOf": [{"items": {"$ref": "#/anyOf/0"}}]},
    ],
)
def test_a_loop_is_found_through_any_pointer(route, schema):
    request, _ = sent(route("preset: anthropic", client=CHAT), {"tools": [{"strict": True, "input_schema": schema}]})
    assert "strict" not in request["tools"][0]


def test_nested_keywords_are_quoted_in_a_description_once(route):
    schema = {"type": "string"}
    for _ in range(16):
        schema = {"propertyNames": schema}
    request, _ = sent(route(f"preset: gemini, protocol: {CHAT}"), {"tools": [{"function": {"parameters": schema}}]})
    assert len(request["tools"][0]["function"]["parameters"]["description"]) < 400
