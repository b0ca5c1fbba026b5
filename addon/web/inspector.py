"""The addon that looks after kept flows: their views, their keys and their number."""

import asyncio
import copy
import importlib
import logging
from collections.abc import Callable, Sequence
from typing import Any

from mitmproxy import contentviews, ctx, exceptions, http
from mitmproxy.addonmanager import Loader
from mitmproxy.addons.view import View
from mitmproxy.flow import Error, Flow

from crosswire.addon.ingress import credentials
from crosswire.addon.web import record, views
from crosswire.addon.web.hiding import hidden_copy, redact_body

_COLUMNS = ["tls", "path", "status", "time", "comment"]
_SETTLE_SECONDS = 0.1

logger = logging.getLogger(__name__)


class Inspector:
    """Has no hook for a request. `Keeper` has those, and is added only once flows are kept."""

    name = "crosswire_inspector"

    def __init__(self, secrets: Callable[[], Sequence[str]]) -> None:
        self.addons: list[Keeper] = []
        self._secrets = secrets
        self._trimming: asyncio.Task[None] | None = None

    def load(self, loader: Loader) -> None:
        loader.add_option("keep_flows", int, 2000, "The most flows that the list keeps. The oldest go first.")
        loader.add_option("keep_megabytes", int, 256, "The most that the bodies of the listed flows may add up to.")
        for view in views.VIEWS:
            contentviews.add(view)
        if "web_columns" in ctx.options and not ctx.options.has_changed("web_columns"):
            ctx.options.web_columns = _COLUMNS

    def configure(self, updated: set[str]) -> None:
        for name in updated & {"keep_flows", "keep_megabytes"}:
            if getattr(ctx.options, name) < 1:
                raise exceptions.OptionsError(f"{name} must be 1 or more.")
        if not self.addons and record.keeps_flows():
            self.addons.append(ctx.master.addons.register(Keeper(self._secrets)))

    def running(self) -> None:
        view = ctx.master.addons.get("view")
        if view is not None:
            self._trimming = asyncio.create_task(_keep_trimming(view))

    def done(self) -> None:
        if self._trimming:
            self._trimming.cancel()


class _RedactedFlow(http.HTTPFlow):
    """Under way, a flow must hold the real bodies, and yet it can be saved at any moment."""

    secrets: Sequence[str] = ()

    def get_state(self) -> Any:
        shown = copy.copy(self)
        shown.hide_keys()
        return http.HTTPFlow.get_state(shown)

    def hide_keys(self) -> None:
        self.request = hidden_copy(self.request, self.secrets)
        if self.response:
            self.response = hidden_copy(self.response, self.secrets)
        self.comment = record.redact_text(self.comment, self.secrets)
        if self.error:
            self.error = Error(record.redact_text(self.error.msg, self.secrets), self.error.timestamp)
        if self.websocket:
            self.websocket = self.websocket.copy()
            for message in self.websocket.messages:
                message.content = redact_body(message.content, self.secrets)

    def kill(self) -> None:
        """mitmproxy would leave an intercepted flow's client waiting."""
        Flow.resume(self)
        Flow.kill(self)


_RedactedFlow.type = http.HTTPFlow.type  # It is saved as any other.


class Keeper:
    name = "crosswire_keeper"

    def __init__(self, secrets: Callable[[], Sequence[str]]) -> None:
        self._secrets = secrets
        self._prices = asyncio.get_running_loop().run_in_executor(None, _load_prices)
        self._unredacted: set[_RedactedFlow] = set()  # Answered, but perhaps not yet sent.

    async def requestheaders(self, flow: http.HTTPFlow) -> None:
        if flow.live:  # Or it is being read from a file.
            flow.__class__ = _RedactedFlow
            assert isinstance(flow, _RedactedFlow)
            flow.secrets = (*self._secrets(), *credentials.secrets_of(flow))
            record.forget(flow)
            await asyncio.shield(self._prices)  # Only a request in the first moments waits.

    def response(self, flow: http.HTTPFlow) -> None:
        if isinstance(flow, _RedactedFlow):
            if flow.error or (flow.response and flow.response.status_code >= 400):
                flow.marked = flow.marked or record.FAILED
            self._unredacted.add(flow)
            asyncio.get_running_loop().call_soon(self._hide_keys_once_sent, flow)

    error = response

    def done(self) -> None:
        """mitmproxy is about to write its HAR dump, from the flows as they are."""
        for flow in self._unredacted:
            flow.hide_keys()

    def _hide_keys_once_sent(self, flow: _RedactedFlow) -> None:
        if flow.live:
            asyncio.get_running_loop().call_later(_SETTLE_SECONDS, self._hide_keys_once_sent, flow)
            return
        self._unredacted.discard(flow)
        before = _contents(flow)
        flow.hide_keys()
        view = ctx.master.addons.get("view")
        if view and _contents(flow) != before:
            view.update([flow])


def _load_prices() -> None:
    importlib.import_module("genai_prices.data_snapshot").get_snapshot()


def _contents(flow: http.HTTPFlow) -> list[object]:
    return [message.data for message in (flow.request, flow.response) if message]


async def _keep_trimming(view: View) -> None:
    has_warned = False
    while True:
        await asyncio.sleep(1)
        for flow in surplus(view.resolve("@all"), ctx.options.keep_flows, ctx.options.keep_megabytes << 20):
            view.remove([flow])
            if not has_warned:
                logger.info("The oldest flows are being dropped. To keep more, raise keep_flows or keep_megabytes.")
                has_warned = True


def surplus(flows: Sequence[Flow], most_flows: int, most_bytes: int) -> list[Flow]:
    """Of flows in the order that they came. The newest stays whatever its size, and so do those under way."""
    size = 0
    for count, flow in enumerate(reversed(flows)):
        size += _size(flow)
        if count and (count >= most_flows or size > most_bytes):
            return [old for old in flows[: len(flows) - count] if not old.live]
    return []


def _size(flow: Flow) -> int:
    size = sum(len(call["request"]) + len(call["reply"]) for call in record.record_of(flow).get("legs", ()))
    if isinstance(flow, http.HTTPFlow):
        size += sum(len(message.raw_content or b"") for message in (flow.request, flow.response) if message)
    return size + sum(len(each.content) for each in getattr(getattr(flow, "websocket", flow), "messages", ()))
