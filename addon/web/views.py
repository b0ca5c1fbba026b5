"""mitmproxy's content views. They read only the flow, so they work as well on one from a file."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mitmproxy import http
from mitmproxy.contentviews import Contentview, Metadata

from crosswire.addon.ingress import endpoints
from crosswire.addon.telemetry.transcript import one_line
from crosswire.addon.web import comment, reading
from crosswire.addon.web.hiding import redact_reply
from crosswire.addon.web.kept_flow import KeptFlow, UnderWay, calls_of
from crosswire.addon.web.record import REPAIR_PREFIX, SavedCall, record_of
from crosswire.protocol import Protocol


class _Tab(NamedTuple):
    """The half of a model request's flow that is being looked at."""

    flow: http.HTTPFlow
    protocol: Protocol
    generates: bool  # A token count or a compaction is not answered with a turn.
    is_request: bool
    data: bytes  # Until a flow is over, this is the real body.

    @property
    def secrets(self) -> Sequence[str]:
        if isinstance(self.flow, KeptFlow):
            return self.flow.secrets
        return ()

    @property
    def under_way(self) -> UnderWay | None:
        if isinstance(self.flow, KeptFlow):
            return self.flow.under_way
        return None

    def body(self) -> bytes:
        return redact_reply(self.data, self.secrets)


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
    is_request = isinstance(metadata.http_message, http.Request)
    return _Tab(flow, call.protocol, generates=call.action == "generate", is_request=is_request, data=body)


def _conversation(tab: _Tab) -> str:
    if tab.is_request or not tab.flow.response:
        return reading.request(tab.protocol, tab.body())
    if tab.under_way and tab.under_way.reply:
        reply = tab.under_way.reply.text(tab.secrets)
    else:
        reply = _reply(tab, tab.protocol, tab.body(), tab.flow.response.status_code)
    return "\n\n".join([*_about_exchange(tab), reply])


def _about_exchange(tab: _Tab) -> Iterator[str]:
    record = record_of(tab.flow)
    if record.get("summary"):
        yield reading.section("exchange", record["summary"].replace(comment.SEPARATOR, "\n"))
    yield from _steps(tab)
    yield from _repairs(tab)


def _steps(tab: _Tab) -> Iterator[str]:
    steps = record_of(tab.flow).get("steps")
    if steps:
        yield reading.section("steps", "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1)))


def _repairs(tab: _Tab) -> Iterator[str]:
    losses = record_of(tab.flow).get("losses", [])
    repairs = [one_line(reason) for path, reason in losses if path.startswith(REPAIR_PREFIX)]
    if repairs:
        yield reading.section("repaired tool calls", "\n".join(repairs))


def _reply(tab: _Tab, protocol: Protocol, body: bytes, status: int) -> str:
    if tab.generates and status < 300:
        return reading.reply(protocol, body)
    return reading.as_json(body)


def _titled_calls(tab: _Tab) -> Iterator[tuple[str, SavedCall]]:
    calls = calls_of(tab.flow)
    for number, call in enumerate(calls, 1):
        title = f"━━ Attempt {number} of {len(calls)}: {call['provider']}/{call['model']}, {call['protocol']}"
        if call.get("key_number"):
            title += f", key {call['key_number']}"
        yield one_line(title), call


def _attempts(tab: _Tab, *, raw: bool) -> str:
    # A flow whose client left early has no Response tab, so its providers' answers go on the Request tab.
    has_response_tab = bool(tab.flow.response and (tab.flow.response.raw_content or tab.under_way))
    sections: list[str] = []
    if not has_response_tab and not raw:
        sections += _steps(tab)
    for title, call in _titled_calls(tab):
        if tab.is_request and raw:
            sections += [title, reading.as_json(call["request"])]
        elif tab.is_request:
            sections += [title, reading.request(call["protocol"], call["request"])]
        if not tab.is_request or not has_response_tab:
            sections += _answer(tab, call, title, raw=raw)
    return "\n\n".join(sections) or _when_empty(tab, "No provider was asked.")


def _answer(tab: _Tab, call: SavedCall, title: str, *, raw: bool) -> Iterator[str]:
    if call["status"]:
        yield f"{title}, answered {call['status']}"
    elif tab.under_way and not call["failure"]:
        yield f"{title}, has yet to answer"
    else:
        yield f"{title}, did not answer"
    if call["failure"]:
        yield reading.section("failure", call["failure"])
    elif tab.under_way:
        yield "Its reply shows here once it is over."
    if call["reply"] and raw:
        yield reading.as_json(call["reply"])
    elif call["reply"]:
        yield _reply(tab, call["protocol"], call["reply"], call["status"])


def _headers(tab: _Tab) -> str:
    sections = []
    for title, call in _titled_calls(tab):
        sections += [title, reading.section("sent", call.get("request_head", "This flow has no record of them."))]
        if call.get("reply_head"):
            sections.append(reading.section(f"answered {call['status']}", call["reply_head"]))
    return "\n\n".join(sections) or _when_empty(tab, "No provider was asked.")


def _losses(tab: _Tab) -> str:
    record = record_of(tab.flow)
    response = tab.flow.response
    if record and response and response.status_code >= 400 and not calls_of(tab.flow):
        reason = record.get("failure") or reading.as_json(response.raw_content or b"")
        return reading.section("This request was refused, so none of it reached a provider.", reason)
    losses = [loss for loss in record.get("losses", []) if not loss[0].startswith(REPAIR_PREFIX)]
    listed = "\n".join(f"{one_line(path)}\n    {one_line(reason)}" for path, reason in losses)
    return "\n\n".join([listed or _when_empty(tab, "Nothing was lost."), *_repairs(tab)])


def _when_empty(tab: _Tab, finding: str) -> str:
    """What a view with nothing to list says. `finding` holds only for an exchange that is over."""
    if record_of(tab.flow) and not tab.under_way:
        return finding
    if tab.flow.live:
        return "This is known once the exchange is over."
    return "Crosswire did not translate this request."


VIEWS = (
    _View("Conversation", _conversation, priority=2),  # JSON's is 1.
    _View("Provider conversation", lambda tab: _attempts(tab, raw=False)),
    _View("Provider raw", lambda tab: _attempts(tab, raw=True)),
    _View("Provider headers", _headers),
    _View("Losses", _losses),
)
