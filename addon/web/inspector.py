"""The addon that looks after kept flows: their views, their keys and their number."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from mitmproxy import contentviews, ctx, exceptions, http
from mitmproxy.addonmanager import Loader
from mitmproxy.addons.view import View
from mitmproxy.flow import Flow

from crosswire.addon.ingress import credentials
from crosswire.addon.telemetry import prices
from crosswire.addon.web import annotating, record, views
from crosswire.addon.web.kept_flow import KeptFlow

_SETTLE_SECONDS = 0.1

logger = logging.getLogger(__name__)


class Inspector:
    """Has no hook for a request. `Keeper` has those, and is added only once flows are kept."""

    name = "crosswire_inspector"

    def __init__(self, secrets: Callable[[], Sequence[str]]) -> None:
        self.addons: list[Keeper] = []
        self._secrets = secrets
        self._undo = ExitStack()  # Everything that is changed in mitmproxy, for `done` to put back.

    def load(self, loader: Loader) -> None:
        loader.add_option("keep_flows", int, 2000, "The most flows that the list keeps. The oldest go first.")
        loader.add_option("keep_megabytes", int, 256, "The most that the bodies of the listed flows may add up to.")
        for view in views.VIEWS:
            contentviews.add(view)
            self._undo.callback(contentviews.registry._by_name.pop, view.name.lower(), None)  # It has no `remove`.
        if "web_columns" in ctx.options:
            self._adapt_mitmweb()

    def _adapt_mitmweb(self) -> None:
        # These import the web server, which mitmdump never needs.
        from mitmproxy.tools.web.master import WebMaster

        from crosswire.addon.web import page, updates

        assert isinstance(ctx.master, WebMaster)
        self._undo.enter_context(page.laid_out_for_conversations(ctx.master))
        self._undo.enter_context(updates.batched(ctx.master))

    def configure(self, updated: set[str]) -> None:
        for name in updated & {"keep_flows", "keep_megabytes"}:
            if getattr(ctx.options, name) < 1:
                raise exceptions.OptionsError(f"{name} must be 1 or more.")
        annotating.keeps_flows.cache_clear()
        if not self.addons and annotating.keeps_flows():
            self.addons.append(ctx.master.addons.register(Keeper(self._secrets)))

    def running(self) -> None:
        view = ctx.master.addons.get("view")
        if view is not None:
            trimming = asyncio.create_task(_keep_trimming(view))
            self._undo.callback(trimming.cancel)

    def done(self) -> None:
        self._undo.close()


class Keeper:
    name = "crosswire_keeper"

    def __init__(self, secrets: Callable[[], Sequence[str]]) -> None:
        self._secrets = secrets
        self._prices = asyncio.get_running_loop().run_in_executor(None, prices.load_list)
        self._unredacted: set[KeptFlow] = set()  # Answered, but perhaps not yet sent.

    async def requestheaders(self, flow: http.HTTPFlow) -> None:
        if flow.live:  # Or it is being read from a file.
            kept = KeptFlow.adopt(flow)
            kept.add_secrets((*self._secrets(), *credentials.secrets_of(flow)))
            if flow.is_replay:
                annotating.start_over(kept)
            await asyncio.shield(self._prices)  # Only a request in the first moments waits.

    def response(self, flow: http.HTTPFlow) -> None:
        if isinstance(flow, KeptFlow):
            annotating.conclude(flow)
            self._unredacted.add(flow)
            asyncio.get_running_loop().call_soon(self._hide_keys_once_sent, flow)

    error = response

    def done(self) -> None:
        """mitmproxy is about to write its HAR dump, from the flows as they are."""
        for flow in self._unredacted:
            flow.hide_keys()

    def _hide_keys_once_sent(self, flow: KeptFlow) -> None:
        if flow.live:
            asyncio.get_running_loop().call_later(_SETTLE_SECONDS, self._hide_keys_once_sent, flow)
            return
        self._unredacted.discard(flow)
        before = _contents(flow)
        flow.hide_keys()
        flow.finish_backup()
        if flow.modified() or _contents(flow) != before:
            annotating.redraw(flow)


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
    calls: Sequence[record.SavedCall] = record.record_of(flow).get("legs", ())
    if isinstance(flow, KeptFlow):
        calls = flow.unredacted_calls or calls
    size = sum(len(call["request"]) + len(call["reply"]) for call in calls)
    if isinstance(flow, http.HTTPFlow):
        size += sum(len(message.raw_content or b"") for message in (flow.request, flow.response) if message)
    return size + sum(len(each.content) for each in getattr(getattr(flow, "websocket", flow), "messages", ()))
