"""SIGTERM lets the requests under way finish, so that a replica can be restarted without losing any."""

import asyncio
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mitmproxy import ctx

from crosswire.addon.mitm.stream import Traffic

DEFAULT_SECONDS = 25  # Kubernetes and systemd wait longer before they kill.
# For this long, new connections are still served, so that a load balancer can see `/healthz` fail and turn away.
NOTICE_SECONDS = 5.0

_POLL_SECONDS = 0.05
_ERROR_SECONDS = 1.0  # For the last errors to reach their clients.

logger = logging.getLogger(__name__)


@contextmanager
def on_sigterm(traffic: Traffic) -> Iterator[None]:
    """Takes the signal from mitmproxy, which would stop at once, and gives it back afterwards."""
    if sys.platform == "win32":  # It has no such signal.
        yield
        return
    loop = asyncio.get_running_loop()
    draining: list[asyncio.Task[None]] = []

    def begin() -> None:
        loop.add_signal_handler(signal.SIGTERM, ctx.master.shutdown)  # A second signal stops at once.
        draining.append(asyncio.create_task(_drain(traffic)))

    with suppress(RuntimeError):  # A program that embeds mitmproxy in another thread keeps its signals.
        loop.add_signal_handler(signal.SIGTERM, begin)
    try:
        yield
    finally:
        with suppress(RuntimeError):
            loop.add_signal_handler(signal.SIGTERM, ctx.master.shutdown)


async def _drain(traffic: Traffic) -> None:
    traffic.is_draining = True
    seconds = ctx.options.drain_seconds
    deadline = asyncio.get_running_loop().time() + seconds
    try:
        if traffic.is_busy():
            logger.info("Crosswire is stopping. Requests have %d s to end; a second signal stops it at once.", seconds)
            await _until_idle(traffic, min(seconds, NOTICE_SECONDS))
        ctx.options.server = False
        # A connection that has just been accepted may be about to bring a request.
        await asyncio.sleep(2 * _POLL_SECONDS)
        await _until_idle(traffic, deadline - asyncio.get_running_loop().time())
        traffic.gateway.stop_all()
        await _until_idle(traffic, _ERROR_SECONDS)
    finally:
        ctx.master.shutdown()


async def _until_idle(traffic: Traffic, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while traffic.is_busy():
                await asyncio.sleep(_POLL_SECONDS)
