"""What happened to one request: for its log line, the usage ledger, and whoever inspects the flow."""

import time
from dataclasses import dataclass, field

from crosswire.addon.usage import Outcome
from crosswire.protocol import Protocol
from crosswire.translation import Failure, Loss
from crosswire.translation.events import Usage

_LOSSES_SHOWN = 5


@dataclass(slots=True)
class Leg:
    """One request to a provider."""

    provider: str
    base_url: str
    protocol: Protocol
    model: str
    request: bytes
    status: int = 0
    reply: list[bytes] | None = None  # Kept only when flows are.
    failure: Failure | None = None


@dataclass(slots=True)
class Transcript:
    protocol: Protocol
    action: str = "generate"
    model: str = ""
    route: str = ""
    status: int = 200
    legs: list[Leg] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    failure: Failure | None = None
    started: float = field(default_factory=time.monotonic)

    def outcome(self) -> Outcome:
        leg, usage = self.legs[-1] if self.legs else None, self.usage
        return Outcome(
            status=self.status,
            failed=self.failure is not None,
            requested_model=self.model,
            upstream_model=leg.model if leg else "",
            provider=leg.provider if leg else "",
            base_url=leg.base_url if leg else "",
            route=self.route,
            client_protocol=self.protocol,
            provider_protocol=leg.protocol if leg else None,
            attempts=len(self.legs),
            seconds=time.monotonic() - self.started,
            input_tokens=usage.input,
            cached_tokens=usage.cached,
            cache_write_tokens=usage.cache_write,
            output_tokens=usage.output,
            reasoning_tokens=usage.reasoning,
            losses=len(self.losses),
        )

    def summary(self) -> str:
        """One line. A provider's error may quote the prompt, so only its status and code are here."""
        usage, words = self.usage, [f"model={self.model or '?'}", f"route={self.route or '?'}"]
        if self.action != "generate":
            words.insert(0, self.action)
        if self.legs:
            leg = self.legs[-1]
            words += f"to={leg.provider}/{leg.model}", f"pair={self.protocol}->{leg.protocol}"
        words.append(f"status={self.status}")
        if self.failure:
            words.append(f"failed={self.failure.status}" + (f":{self.failure.code:.40}" if self.failure.code else ""))
        if earlier := [f"{leg.provider}:{leg.failure.status}" for leg in self.legs[:-1] if leg.failure]:
            words.append(f"after={','.join(earlier)}")
        words.append(f"tokens={usage.input}in/{usage.cached}cached/{usage.output}out")
        words += f"time={time.monotonic() - self.started:.2f}s", f"losses={len(self.losses)}"
        if paths := [f"{loss.path:.60}" for loss in self.losses[:_LOSSES_SHOWN]]:
            words.append(f"({', '.join(paths)}{', ...' if len(self.losses) > _LOSSES_SHOWN else ''})")
        line = " ".join(words)
        return line if line.isprintable() else repr(line)[1:-1]
