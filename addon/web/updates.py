"""Sends mitmweb's page fewer updates.

mitmweb describes a flow, and hashes its bodies, about seven times for each request, even if no page is open.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from mitmproxy.flow import Flow
from mitmproxy.tools.web.app import ClientConnection
from mitmproxy.tools.web.master import WebMaster

_BATCH_SECONDS = 0.05


class _Batch:
    def __init__(self, master: WebMaster) -> None:
        self._master = master
        self._changed: dict[str, Flow] = {}

    def add(self, flow: Flow) -> None:
        if not ClientConnection.connections:
            return  # A page fetches every flow once it has connected.
        if not self._changed:
            asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._send)
        self._changed[flow.id] = flow

    def _send(self) -> None:
        changed = self._changed
        self._changed = {}
        for flow in changed.values():
            if self._master.view.get_by_id(flow.id) is flow:  # An update would bring a deleted flow back.
                self._master._sig_view_update(flow)


@contextmanager
def batched(master: WebMaster) -> Iterator[None]:
    signal = master.view.sig_view_update
    batch = _Batch(master)
    signal.disconnect(master._sig_view_update)
    signal.connect(batch.add)
    try:
        yield
    finally:
        signal.disconnect(batch.add)
        signal.connect(master._sig_view_update)
