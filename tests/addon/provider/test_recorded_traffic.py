"""The presets and mends, against what real providers accepted and refused."""

import gzip
from functools import cache
from pathlib import Path

import pytest

from crosswire.addon.provider.draft import with_value
from crosswire.addon.provider.mend import Mends
from crosswire.addon.provider.prepare import prepare
from crosswire.addon.provider.transport import endpoint
from crosswire.protocol import PROTOCOLS, jsonio
from crosswire.translation.failure import read_error_body
from crosswire.translation.losses import Losses

CORPUS = Path(__file__).parents[4] / "shared" / "corpus"
pytestmark = pytest.mark.skipif(not CORPUS.is_dir(), reason="../shared/corpus is absent")
MENDABLE = ("does not support effort level", "does not support 'developer'", "without its required following item")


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
            sent, asked = (with_value(body, "thinking.type", None) for body in (sent, asked))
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


def test_only_the_refusals_with_a_safe_cause_are_mended(route):
    mended = 0
    for destination, each in at_their_hosts(route, lambda status: status >= 400):
        failure, mends = read_error_body(each["body"].encode(), each["status"]), Mends()
        reason = mends.learn(destination, failure, jsonio.dumps(each["request"]))
        assert bool(reason) == any(words in failure.message for words in MENDABLE), each["id"]
        if reason:
            mended += 1
            assert (
                jsonio.loads(prepare(each["request"], destination, mends.profile(destination), Losses()))
                != each["request"]
            )
    assert mended == len(MENDABLE)
