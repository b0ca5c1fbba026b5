"""Drops the oldest flows from mitmproxy's list, to keep it within `keep_flows` and `keep_megabytes`."""

import asyncio
import logging
from collections.abc import Sequence

from mitmproxy import ctx, http
from mitmproxy.addons.view import View
from mitmproxy.flow import Flow

from crosswire.addon.web import record
from crosswire.addon.web.kept_flow import KeptFlow

logger = logging.getLogger(__name__)


async def keep_trimming(view: View) -> None:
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
