"""What happened to one request: for its log line, the usage ledger, and whoever inspects the flow."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from crosswire.addon.telemetry.prices import Price
from crosswire.addon.telemetry.usage import Outcome
from crosswire.protocol import Header, Protocol
from crosswire.translation import Failure, Loss
from crosswire.translation.events import Usage
from crosswire.translation.failure import shorten

# In the metadata of every flow that Crosswire's HTTP layer has seen. Where flows are kept, it holds the record.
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
    price: Price | None = None  # The user's own.
    key_number: int | None = None  # The key's place in the provider's list, from 1. None unless it has several.
    path: str = ""
    request_headers: Sequence[Header] = ()  # Kept only when flows are. They hold the credentials: never show those.
    reply_headers: Sequence[Header] = ()


class PassedOver(NamedTuple):
    """A provider's model, or one of its keys, that was not tried in its turn."""

    provider: str
    model: str
    reason: str  # It may quote the request, so it is not for the log.
    calls_before: int  # How many of the transcript's calls had been made by then.
    key_number: int | None = None  # Set if the reason is about that key alone.


@dataclass(slots=True)
class Transcript:
    protocol: Protocol
    action: str = "generate"
    model: str = ""
    route: str = ""
    role: str = ""  # What the request is for, if its client shows that.
    session: str = ""  # The client's own id for its session, if it sends one.
    key: str = ""  # The name of the access key that it presented.
    flow_id: str = ""
    is_recorded: bool = False  # In the ledger.
    status: int = 200
    calls: list[ProviderCall] = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    failure: Failure | None = None
    started: float = field(default_factory=time.monotonic)

    def outcome(self) -> Outcome:
        outcome = Outcome(
            status=self.status,
            failed=self.failure is not None,
            requested_model=self.model,
            route=self.route,
            key=self.key,
            role=self.role,
            session=self.session,
            flow_id=self.flow_id,
            client_protocol=self.protocol,
            attempts=len(self.calls),
            seconds=time.monotonic() - self.started,
            input_tokens=self.usage.input,
            cached_tokens=self.usage.cached,
            cache_write_tokens=self.usage.cache_write,
            hour_cache_write_tokens=self.usage.hour_cache_write,
            output_tokens=self.usage.output,
            reasoning_tokens=self.usage.reasoning,
            losses=len(self.losses),
        )
        if self.calls:
            last = self.calls[-1]
            outcome.upstream_model = last.model
            outcome.provider = last.provider
            outcome.base_url = last.base_url
            outcome.price = last.price
            outcome.provider_protocol = last.protocol
        return outcome

    def summary(self) -> str:
        """One line. A provider's error may quote the prompt, so only its status and code are here."""
        words = [f"model={_word(self.model or '?')}", f"route={self.route or '?'}"]
        if self.role:
            words.append(f"role={self.role}")
        if self.action != "generate":
            words.insert(0, self.action)
        if self.calls:
            last = self.calls[-1]
            words.append(f"to={last.provider}/{_word(last.model)}")
            words.append(f"pair={self.protocol}->{last.protocol}")
        words.append(f"status={self.status}")
        if self.failure:
            words.append(f"failed={status_and_code(self.failure)}")
        earlier = [f"{call.provider}:{call.failure.status}" for call in self.calls[:-1] if call.failure]
        if earlier:
            words.append(f"after={','.join(earlier)}")
        if self.passed_over:
            words.append(f"passed_over={','.join(dict.fromkeys(each.provider for each in self.passed_over))}")
        words.append(f"tokens={self.usage.input}in/{self.usage.cached}cached/{self.usage.output}out")
        words.append(f"time={time.monotonic() - self.started:.2f}s")
        words.append(f"losses={len(self.losses)}")
        if self.losses:
            paths = [_word(shorten(loss.path, 60)) for loss in self.losses[:_LOSSES_SHOWN]]
            if len(self.losses) > _LOSSES_SHOWN:
                paths.append("...")
            words.append(f"({', '.join(paths)})")
        return one_line(" ".join(words))


def status_and_code(failure: Failure) -> str:
    if _CODE.fullmatch(failure.code or ""):
        return f"{failure.status}:{failure.code}"
    return str(failure.status)


def one_line(text: str) -> str:
    """A client's or a provider's words must not forge a line, or steer a terminal."""
    if text.isprintable():
        return text
    return repr(text)[1:-1]


def _word(text: str) -> str:
    """A client's text must not pass for more of the line's fields."""
    return quote(text, safe="/:@*?+,[]")
