"""The addon that takes keys out of kept flows. It is added only once flows are kept."""

import asyncio
from collections.abc import Callable, Sequence

from mitmproxy import http

from crosswire.addon.ingress import credentials
from crosswire.addon.telemetry import prices
from crosswire.addon.web import annotating
from crosswire.addon.web.kept_flow import KeptFlow

_RECHECK_SECONDS = 0.1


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
            asyncio.get_running_loop().call_later(_RECHECK_SECONDS, self._hide_keys_once_sent, flow)
            return
        self._unredacted.discard(flow)
        before = _contents(flow)
        flow.hide_keys()
        flow.finish_backup()
        if flow.modified() or _contents(flow) != before:
            annotating.redraw(flow)


def _contents(flow: http.HTTPFlow) -> list[object]:
    return [message.data for message in (flow.request, flow.response) if message]
