"""Token estimates that learn, for each model, from the usage that its provider reports.

The plain estimate has two parts: the request's content, and a fixed allowance for what a chat template adds. Each gets
a factor, fitted to the model's recent requests. Estimating takes time, so most requests are not looked at: only the
first few of each size, and now and then a later one.
"""

import math
from collections import Counter, deque
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from crosswire.addon.provider.bounded import forget_oldest
from crosswire.addon.provider.destination import Destination
from crosswire.addon.provider.profile import Profile
from crosswire.addon.routing.traits import Traits, media_kinds
from crosswire.protocol import Json
from crosswire.translation.wire import Wire

_MAX_MODELS = 256  # Their names come from clients.
_SAMPLES_KEPT = 24
_FIRST_OF_EACH_SIZE = 3
_THEN_ONE_IN = 64
_OLDER_SAMPLE_WEIGHT = 0.85  # A local server may put another model behind the same name.
# How strongly each factor is drawn to 1. That decides one of which the samples say little.
_CONTENT_PULL = 0.01
_ALLOWANCE_PULL = 0.005
_MOST_DISAGREEMENT = 6  # Past this factor a count is not of the whole prompt, or not a count at all.
_PLAIN_EXCESS = 1.5  # How far too high the plain estimate may be.
_WINDOW_CAUTION = 1.1
_LONG_PROMPT = 100_000


class _Size(NamedTuple):
    content: int
    allowance: int


class _Sample(NamedTuple):
    size: _Size
    reported: int


@dataclass(slots=True)
class _Model:
    samples: deque[_Sample] = field(default_factory=lambda: deque(maxlen=_SAMPLES_KEPT))  # The newest first.
    seen: Counter[int] = field(default_factory=Counter)  # Requests, by the power of two of their length.
    # The last profile that was asked for, and the same with the learned ratio.
    cached: tuple[Profile, Profile] | None = None

    def tokens(self, size: _Size) -> int:
        """Least squares on the relative error, in which recent samples and those of a like size count most."""
        # The sums of the normal equations, where c is the content's share of the count and a is the allowance's.
        cc = c_total = _CONTENT_PULL
        aa = a_total = _ALLOWANCE_PULL
        ca = 0.0
        for age, sample in enumerate(self.samples):
            distance = math.log(sum(size) / sum(sample.size))
            weight = _OLDER_SAMPLE_WEIGHT**age / (1 + distance**2)
            c = sample.size.content / sample.reported
            a = sample.size.allowance / sample.reported
            cc += weight * c * c
            aa += weight * a * a
            ca += weight * c * a
            c_total += weight * c
            a_total += weight * a
        allowance_factor = (a_total * cc - c_total * ca) / (cc * aa - ca * ca)
        content_factor = (c_total - allowance_factor * ca) / cc
        fitted = content_factor * size.content + allowance_factor * size.allowance
        return math.ceil(max(fitted, size.content / _MOST_DISAGREEMENT))


class Estimates:
    def __init__(self) -> None:
        self._models: dict[Hashable, _Model] = {}

    def knows(self, destination: Destination) -> bool:
        return self._learned(destination) is not None

    def tokens(self, destination: Destination, wire: Wire, request: Json) -> int:
        """The input tokens of a request in the protocol of `wire`. Until the model is known, this errs high."""
        model = self._learned(destination)
        if model is None:
            return wire.estimate_tokens(request)
        return model.tokens(_size(wire, request))

    def fewest_tokens(self, destination: Destination, request: Json) -> int:
        """The same for the provider's own request, but erring low."""
        tokens = self.tokens(destination, destination.wire, request)
        if self.knows(destination):
            return tokens
        return int(tokens / _PLAIN_EXCESS)

    def calibrated(self, destination: Destination, profile: Profile) -> Profile:
        """The profile, with the ratio by which an output limit is fitted to the window."""
        model = self._learned(destination)
        if model is None:
            return profile
        if model.cached is None or model.cached[0] is not profile:
            ratio = model.tokens(_Size(_LONG_PROMPT, 0)) / _LONG_PROMPT
            model.cached = (profile, replace(profile, token_ratio=ratio * _WINDOW_CAUTION))
        return model.cached[1]

    def learn(self, destination: Destination, request: Json, *, length: int, reported: int) -> None:
        """`request` is the provider's, `length` its bytes, and `reported` the input tokens of its usage."""
        model = self._model(destination)
        size_class = length.bit_length()
        model.seen[size_class] += 1
        seen = model.seen[size_class]
        if seen > _FIRST_OF_EACH_SIZE and seen % _THEN_ONE_IN:
            return
        wire = destination.wire
        if media_kinds(wire, request) or any(request.get(name) for name in wire.server_history_fields):
            return  # The count is of more than the text that we can see.
        size = _size(wire, request)
        if reported > sum(size) and Traits(wire, request).has("web_search"):
            return  # The provider has counted the pages that it found.
        if size.content / _MOST_DISAGREEMENT < reported < sum(size) * _MOST_DISAGREEMENT:
            model.samples.appendleft(_Sample(size, reported))
            model.cached = None

    def _learned(self, destination: Destination) -> _Model | None:
        model = self._models.get(_key(destination))
        if model and model.samples:
            return model
        return None

    def _model(self, destination: Destination) -> _Model:
        key = _key(destination)
        if key not in self._models:
            self._models[key] = _Model()
            forget_oldest(self._models, keep=_MAX_MODELS)
        return self._models[key]


def _key(destination: Destination) -> Hashable:
    return destination.provider.base_url, destination.provider.protocol, destination.model


def _size(wire: Wire, request: Json) -> _Size:
    allowance = wire.estimate_tokens({})
    if request.get("tools"):
        allowance += wire.tool_prompt_tokens
    return _Size(wire.estimate_tokens(request) - allowance, allowance)
