"""A mitmproxy script for a proxy in the background. It listens on its parent's socket, and ends when it is unused."""

import asyncio
import os
import socket
import sys
import threading
import time
from pathlib import Path

from mitmproxy import ctx
from mitmproxy.addonmanager import Loader

from crosswire.addon.cli import run_folder
from crosswire.addon.cli.background import CLOSING, READY
from crosswire.addon.mitm.layer import ADDON_NAME
from crosswire.addon.telemetry.activity import closing_line
from crosswire.addon.telemetry.usage import Outcome
from crosswire.protocol import jsonio

_GRACE_SECONDS = 5

_outcomes: list[Outcome] = []


def load(loader: Loader) -> None:
    loader.add_option("listener", int, -1, "The descriptor of the socket to listen on.")
    loader.add_option("run_folder", str, "", "The folder of this run's files.")
    line = sys.stdin.buffer.readline()  # Empty if the parent has given up.
    if line:
        ctx.options.update(warm=jsonio.loads(line))


async def running() -> None:
    ctx.master.addons.get(ADDON_NAME).traffic.gateway.services.activity.observers.append(_outcomes.append)
    await _take_over_listener()
    print(READY, file=sys.stderr, flush=True)
    # The parent reads stderr until it closes. This closes it, and sends later errors to the log.
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    threading.Thread(target=_end_when_unused, daemon=True).start()


def done() -> None:
    print(f"{CLOSING}{closing_line(_outcomes)}.", flush=True)
    run_folder.remove(Path(ctx.options.run_folder))


async def _take_over_listener() -> None:
    """The client started before we did, and its connections wait on that socket. mitmproxy has no option for this."""
    [instance] = ctx.master.addons.get("proxyserver").servers
    for server in instance._servers:
        server.close()
    listener = socket.socket(fileno=ctx.options.listener)
    listener.set_inheritable(False)
    instance._servers = [await asyncio.start_server(instance.handle_stream, sock=listener)]


def _end_when_unused() -> None:
    while os.read(sys.stdin.fileno(), 1):  # Until the parent closes the pipe, or dies in any way.
        pass
    folder = Path(ctx.options.run_folder)
    try:
        is_used = bool(run_folder.background_sessions(folder))
        while is_used:
            is_used = _is_used_soon(folder)
    finally:
        ctx.master.shutdown()


def _is_used_soon(folder: Path) -> bool:
    """A session is gone for a moment while its daemon restarts it."""
    for _ in range(_GRACE_SECONDS):
        time.sleep(1)
        if run_folder.background_sessions(folder):
            return True
    return False
