"""The presets and lessons, against what real providers accepted and refused."""

import gzip
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from crosswire.addon.provider.lessons import Lessons
from crosswire.addon.provider.prepare import prepare
from crosswire.addon.provider.profile import build_profile
from crosswire.addon.provider.transport import endpoint
from crosswire.protocol import jsonio
from crosswire.translation.editable import Paths
from crosswire.translation.error_reader import read_error_body
from crosswire.translation.losses import Losses
from tests.support.protocols import PROTOCOLS

CORPUS = Path(__file__).parents[4] / "shared" / "corpus"
pytestmark = pytest.mark.skipif(not CORPUS.is_dir(), reason="../shared/corpus is absent")
RETRIED = ("does not support effort level", "does not support 'developer'", "without its required following item")


@cache
def recordings():
    lines = {protocol: gzip.decompress((CORPUS / f"{protocol}.jsonl.gz").read_bytes()) for protocol in PROTOCOLS}
    every = [(protocol, jsonio.loads(line)) for protocol in PROTOCOLS for line in lines[protocol].splitlines()]
    return [(protocol, each) for protocol, each in every if each["request"]]


def at_their_hosts(route, is_wanted):
    route = cache(route)
    for protocol, each in recordings():
        if is_wanted(each["status"]):
            host = each["host"].replace("<aws_region>", "us-east-1")
            provider = f"protocol: {protocol}, base_url: 'https://{host}{each['path']}'"
            yield route(provider, each["request"].get("model", "m")), each


def test_no_preset_loses_anything_that_its_vendor_accepted(route):
    presets = set()
    for destination, each in at_their_hosts(route, lambda status: status == 200):
        asked, losses = each["request"] | {"model": destination.model}, Losses()
        sent = jsonio.loads(prepare(asked, destination, destination.profile, losses))
        if "reasoning_effort" in asked:  # An effort also turns a vendor's own switch on.
            sent, asked = (Paths().replaced(body, ("thinking", "type"), None) for body in (sent, asked))
        if destination.profile.caches_on_request and "cache_control" not in asked:
            sent.pop("cache_control", None)
        assert (sent, list(losses)) == (asked, []), each["id"]
        assert endpoint(destination.provider, "generate").path == each["path"]
        presets.add(destination.provider.preset and destination.provider.preset.name)
    assert presets >= {
        "openai",
        "anthropic",
        "azure",
        "deepseek",
        "gemini",
        "openrouter",
        "groq",
        "mistral",
        "xai",
        "glm",
    }


def test_only_the_rejections_with_a_safe_cause_are_retried(route):
    retried = 0
    for destination, each in at_their_hosts(route, lambda status: status >= 400):
        # As at a host with no preset, which would have forestalled the rejection.
        destination = replace(destination, profile=build_profile(None, destination.provider.protocol, "", "m"))
        failure, trial = read_error_body(each["body"].encode(), each["status"]), Lessons().trial(destination)
        learned = trial.learn(failure, jsonio.dumps(each["request"]))
        assert learned == any(words in failure.message for words in RETRIED), each["id"]
        if learned:
            retried += 1
            assert jsonio.loads(prepare(each["request"], destination, trial.profile, Losses())) != each["request"]
    assert retried == len(RETRIED)
