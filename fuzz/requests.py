"""Fuzzes the request readers on all sixteen routes, then each preset's preparation. From the project's root:

    .uv/bin/uv run --with atheris python -m fuzz.requests build/fuzz/requests -max_total_time=600

A finding is any exception but `Failure`, a refusal that is not a 4xx, or a change to the client's payload.
"""

from dataclasses import replace
from functools import cache

import atheris

with atheris.instrument_imports(include=["crosswire"]):
    from crosswire.addon.provider.destination import Destination, Provider
    from crosswire.addon.provider.prepare import prepare
    from crosswire.addon.provider.presets import PRESETS
    from crosswire.addon.provider.profile import build_profile
    from crosswire.protocol import WireError, jsonio
    from crosswire.translation import Context, Exchange, Failure

from fuzz import engine, samples
from tests.support.protocols import ALL_PROTOCOLS, question

MODELS = (
    "m",
    "gpt-4o",
    "gpt-5.4",
    "claude-haiku-4-5",
    "claude-opus-4-7",
    "gemini-3-pro",
    "kimi-k2.5",
    "grok-4",
    "gemini-2.5-pro",
)


@cache
def destination_for(client, protocol, preset_number, model, text_only):
    presets = [None, *(preset for preset in PRESETS.values() if protocol in preset.urls)]
    provider = Provider("p", protocol, "http://provider.invalid", preset=presets[preset_number % len(presets)])
    profile = build_profile(provider.preset, protocol, provider.base_url, model)
    profile = profile.overlaid({"images": False, "documents": False} if text_only else {})
    return Destination(provider, model, profile, "configured", client != protocol)


def check(settings, body):
    client, protocol = ALL_PROTOCOLS[settings[0] % 4], ALL_PROTOCOLS[settings[1] % 4]
    destination = destination_for(
        client, protocol, settings[2] % 32, MODELS[settings[3] % len(MODELS)], settings[3] > 224
    )
    target = replace(destination.profile.target, issuer="default")  # The one that sealed the samples' reasoning.
    try:
        payload = jsonio.loads(body)
    except WireError:
        return
    before = jsonio.dumps(payload)
    try:
        exchange = Exchange(client, protocol, payload, Context("seed", 1, target))
        prepare(exchange.request, destination, destination.profile, exchange.losses)
    except Failure as refusal:
        assert 400 <= refusal.status < 500
    assert jsonio.dumps(payload) == before


def seeds(client):
    """The whole sample, and its fields and turns alone, which a route may relay where it would lower the whole."""
    sample = samples.REQUESTS[client]
    history = next(name for name in ("input", "messages", "contents") if name in sample)
    yield from (sample, sample | question(client, "m") | {"tools": sample["tools"][:1], "tool_choice": None})
    yield from (question(client, "m") | {name: value} for name, value in sample.items())
    yield from (question(client, "m") | {history: [turn]} for turn in sample[history])


if __name__ == "__main__":
    engine.run(check, [(n, request) for n, client in enumerate(ALL_PROTOCOLS) for request in seeds(client)])
