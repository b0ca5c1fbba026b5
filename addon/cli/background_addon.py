"""A mitmproxy script for a proxy in the background: it reports the port, and ends the proxy with its parent."""

import os
import sys
import threading

from mitmproxy import ctx


def running() -> None:
    port = ctx.master.addons.get("proxyserver").listen_addrs()[0][1]
    print(f"port={port}", file=sys.stderr, flush=True)
    # The parent reads stderr until it closes. This closes it, and sends later errors to the log.
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # Returns when the parent closes the pipe, or dies in any way.
    ctx.master.shutdown()
