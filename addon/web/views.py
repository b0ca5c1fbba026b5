"""mitmproxy's content views. They read only the flow, so they work as well on one from a file."""

from collections.abc import Callable
from dataclasses import dataclass

from mitmproxy import http
from mitmproxy.contentviews import Contentview, Metadata

from crosswire.addon.ingress import endpoints
from crosswire.addon.telemetry.transcript import one_line
from crosswire.addon.web import reading
from crosswire.addon.web.record import record_of
from crosswire.protocol import Protocol


@dataclass(frozen=True)
class _Tab:
    """The half of a model request's flow that is being looked at."""

    flow: http.HTTPFlow
    protocol: Protocol
    generates: bool  # A token count or a compaction is not answered with a turn.
    is_request: bool
    body: bytes


class _View(Contentview):
    def __init__(self, name: str, render: Callable[[_Tab], str], priority: float = -1) -> None:
        self._name, self._render, self._priority = name, render, priority

    @property
    def name(self) -> str:
        return self._name

    def prettify(self, data: bytes, metadata: Metadata) -> str:
        tab = _tab(data, metadata)
        return self._render(tab) if tab else "This is not a request to a model."

    def render_priority(self, data: bytes, metadata: Metadata) -> float:
        return self._priority if _tab(data, metadata) else -1


def _tab(body: bytes, metadata: Metadata) -> _Tab | None:
    if isinstance(flow := metadata.flow, http.HTTPFlow) and metadata.http_message:
        call = endpoints.recognise(flow.request.method, flow.request.path.partition("?")[0].rstrip("/"))
        if call and call.protocol and flow.request.method == "POST":
            is_request = isinstance(metadata.http_message, http.Request)
            return _Tab(flow, call.protocol, call.action == "generate", is_request, body)
    return None


def _conversation(tab: _Tab) -> str:
    if tab.is_request:
        return reading.request(tab.protocol, tab.body)
    said = _reply(tab, tab.protocol, tab.body, tab.flow.response.status_code if tab.flow.response else 0)
    summary = record_of(tab.flow).get("summary", "").replace(" · ", "\n")  # The comment's column is narrow.
    return f"{reading.section('exchange', summary)}\n\n{said}" if summary else said


def _reply(tab: _Tab, protocol: Protocol, body: bytes, status: int) -> str:
    return reading.reply(protocol, body) if tab.generates and status < 300 else reading.as_json(body)


def _attempts(tab: _Tab, *, raw: bool) -> str:
    legs = record_of(tab.flow).get("legs", [])
    sections: list[str] = []
    for number, leg in enumerate(legs, 1):
        title = one_line(f"Attempt {number} of {len(legs)}: {leg['provider']}/{leg['model']}, {leg['protocol']}")
        request, reply, protocol = leg["request"], leg["reply"], leg["protocol"]
        if tab.is_request:
            sections += f"━━ {title}", reading.as_json(request) if raw else reading.request(protocol, request)
        # A flow whose client left early has no second tab to look at.
        if not (tab.is_request and tab.flow.response and tab.flow.response.raw_content):
            outcome = f"answered {leg['status']}" if leg["status"] else "did not answer"
            sections.append(f"━━ {title}, {outcome}")
            if leg["failure"]:
                sections.append(reading.section("failure", leg["failure"]))
            if reply:
                sections.append(reading.as_json(reply) if raw else _reply(tab, protocol, reply, leg["status"]))
    return "\n\n".join(sections) or _nothing(tab, "No provider was asked.")


def _losses(tab: _Tab) -> str:
    losses = record_of(tab.flow).get("losses", [])
    listed = "\n".join(f"{one_line(path)}\n    {one_line(reason)}" for path, reason in losses)
    return listed or _nothing(tab, "Nothing was lost.")


def _nothing(tab: _Tab, finding: str) -> str:
    if record_of(tab.flow):
        return finding
    return "This is known once the exchange is over." if tab.flow.live else "Crosswire did not translate this request."


VIEWS = (
    _View("Conversation", _conversation, priority=2),  # JSON's is 1.
    _View("Provider conversation", lambda tab: _attempts(tab, raw=False)),
    _View("Provider raw", lambda tab: _attempts(tab, raw=True)),
    _View("Losses", _losses),
)
