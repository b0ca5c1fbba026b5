"""What happened to one request: for its log line, the usage ledger, and whoever inspects the flow."""

import re
import time
from dataclasses import dataclass, field
from urllib.parse import quote

from crosswire.addon.telemetry.usage import Outcome
from crosswire.protocol import Protocol
from crosswire.translation import Failure, Loss
from crosswire.translation.events import Usage

# In the metadata of every flow that the carrier took. Where flows are kept, it holds the record.
FLOW_KEY = "crosswire"
_LOSSES_SHOWN = 5
_CODE = re.compile(r"[A-Za-z_.]{1,40}|\d{1,6}")  # Whatever else a provider puts there may be a key or a prompt.


@dataclass(slots=True)
class ProviderCall:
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
    calls: list[ProviderCall] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    failure: Failure | None = None
    started: float = field(default_factory=time.monotonic)

    def outcome(self) -> Outcome:
        leg, usage = self.calls[-1] if self.calls else None, self.usage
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
            attempts=len(self.calls),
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
        usage, words = self.usage, [f"model={_word(self.model or '?')}", f"route={self.route or '?'}"]
        if self.action != "generate":
            words.insert(0, self.action)
        if self.calls:
            leg = self.calls[-1]
            words += f"to={leg.provider}/{_word(leg.model)}", f"pair={self.protocol}->{leg.protocol}"
        words.append(f"status={self.status}")
        if self.failure:
            code = self.failure.code or ""
            words.append(f"failed={self.failure.status}" + (f":{code}" if _CODE.fullmatch(code) else ""))
        if earlier := [f"{leg.provider}:{leg.failure.status}" for leg in self.calls[:-1] if leg.failure]:
            words.append(f"after={','.join(earlier)}")
        words.append(f"tokens={usage.input}in/{usage.cached}cached/{usage.output}out")
        words += f"time={time.monotonic() - self.started:.2f}s", f"losses={len(self.losses)}"
        if paths := [_word(loss.path[:60]) for loss in self.losses[:_LOSSES_SHOWN]]:
            words.append(f"({', '.join(paths)}{', ...' if len(self.losses) > _LOSSES_SHOWN else ''})")
        return one_line(" ".join(words))


def one_line(text: str) -> str:
    """A client's or a provider's words must not forge a line, or steer a terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def _word(text: str) -> str:
    """A client's text must not pass for more of the line's fields."""
    return quote(text, safe="/:@*?+,[]")
