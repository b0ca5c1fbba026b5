"""What a flow shows of its exchange."""

from mitmproxy import ctx, http

from crosswire.addon.config import Config
from crosswire.addon.transcript import Transcript


def keeps_flows() -> bool:
    """Plain mitmdump keeps nothing, so nothing is recorded for it."""
    return bool(ctx.master.addons.get("view") or ctx.options.save_stream_file or ctx.options.hardump)


async def annotate(flow: http.HTTPFlow, transcript: Transcript, config: Config) -> None:
    flow.comment = transcript.summary()
