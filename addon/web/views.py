"""mitmproxy's content views. They read only the flow, so they work as well on one from a file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mitmproxy import http
from mitmproxy.contentviews import Contentview, Metadata

from crosswire.addon.ingress import endpoints
from crosswire.addon.telemetry.transcript import one_line
from crosswire.addon.web import reading
from crosswire.addon.web.hiding import without_keys
from crosswire.addon.web.record import SavedCall, record_of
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
        self._name = name
        self._render = render
        self._priority = priority

    @property
    def name(self) -> str:
        return self._name

    def prettify(self, data: bytes, metadata: Metadata) -> str:
        tab = _tab(data, metadata)
        if tab is None:
            return "This is not a request to a model."
        return self._render(tab)

    def render_priority(self, data: bytes, metadata: Metadata) -> float:
        if _tab(data, metadata) is None:
            return -1
        return self._priority


def _tab(body: bytes, metadata: Metadata) -> _Tab | None:
    flow = metadata.flow
    if not isinstance(flow, http.HTTPFlow) or not metadata.http_message or flow.request.method != "POST":
        return None
    call = endpoints.recognise("POST", flow.request.path.partition("?")[0].rstrip("/"))
    if not call or not call.protocol:
        return None
    # Until a flow is over, its bodies are the real ones.
    body = without_keys(body, getattr(flow, "secrets", ()))
    is_request = isinstance(metadata.http_message, http.Request)
    return _Tab(flow, call.protocol, generates=call.action == "generate", is_request=is_request, body=body)


def _conversation(tab: _Tab) -> str:
    if tab.is_request or not tab.flow.response:
        return reading.request(tab.protocol, tab.body)
    reply = _reply(tab, tab.protocol, tab.body, tab.flow.response.status_code)
    summary = record_of(tab.flow).get("summary", "").replace(" · ", "\n")  # The comment's column is narrow.
    if not summary:
        return reply
    return f"{reading.section('exchange', summary)}\n\n{reply}"


def _reply(tab: _Tab, protocol: Protocol, body: bytes, status: int) -> str:
    if tab.generates and status < 300:
        return reading.reply(protocol, body)
    return reading.as_json(body)


def _attempts(tab: _Tab, *, raw: bool) -> str:
    calls = record_of(tab.flow).get("legs", [])
    # A flow whose client left early has no Response tab, so its providers' answers go on the Request tab.
    has_response_tab = bool(tab.flow.response and tab.flow.response.raw_content)
    sections: list[str] = []
    for number, call in enumerate(calls, 1):
        title = one_line(f"━━ Attempt {number} of {len(calls)}: {call['provider']}/{call['model']}, {call['protocol']}")
        if tab.is_request and raw:
            sections += [title, reading.as_json(call["request"])]
        elif tab.is_request:
            sections += [title, reading.request(call["protocol"], call["request"])]
        if not tab.is_request or not has_response_tab:
            sections += _answer(tab, call, title, raw=raw)
    return "\n\n".join(sections) or _nothing(tab, "No provider was asked.")


def _answer(tab: _Tab, call: SavedCall, title: str, *, raw: bool) -> Iterator[str]:
    if call["status"]:
        yield f"{title}, answered {call['status']}"
    else:
        yield f"{title}, did not answer"
    if call["failure"]:
        yield reading.section("failure", call["failure"])
    if call["reply"] and raw:
        yield reading.as_json(call["reply"])
    elif call["reply"]:
        yield _reply(tab, call["protocol"], call["reply"], call["status"])


def _losses(tab: _Tab) -> str:
    losses = record_of(tab.flow).get("losses", [])
    listed = "\n".join(f"{one_line(path)}\n    {one_line(reason)}" for path, reason in losses)
    return listed or _nothing(tab, "Nothing was lost.")


def _nothing(tab: _Tab, finding: str) -> str:
    if record_of(tab.flow):
        return finding
    if tab.flow.live:
        return "This is known once the exchange is over."
    return "Crosswire did not translate this request."


VIEWS = (
    _View("Conversation", _conversation, priority=2),  # JSON's is 1.
    _View("Provider conversation", lambda tab: _attempts(tab, raw=False)),
    _View("Provider raw", lambda tab: _attempts(tab, raw=True)),
    _View("Losses", _losses),
)
