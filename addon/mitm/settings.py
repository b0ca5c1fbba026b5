"""mitmproxy's settings. Those that Crosswire changes while it is loaded are put back when it is unloaded."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from mitmproxy import ctx

_OWN_LOGGER = logging.getLogger("crosswire")
_CONNECTION_LOGGER = logging.getLogger("mitmproxy.proxy.server")


@cache
def option(name: str) -> Any:
    """For what is read on every request: mitmproxy makes a deep copy each time. `configure` clears this cache."""
    return getattr(ctx.options, name)


@contextmanager
def option_set(name: str, value: object) -> Iterator[None]:
    before = getattr(ctx.options, name)
    setattr(ctx.options, name, value)
    try:
        yield
    finally:
        if getattr(ctx.options, name) == value:  # Otherwise the user has changed it since.
            setattr(ctx.options, name, before)


@contextmanager
def log_levels_restored() -> Iterator[None]:
    levels = {logger: logger.level for logger in (_OWN_LOGGER, _CONNECTION_LOGGER)}
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def set_log_levels(verbosity: str) -> None:
    """mitmproxy builds every record, even those that nothing prints, and logs each connection twice."""
    has_event_list = ctx.master.addons.get("eventstore") is not None
    if verbosity in ("warn", "error") and not has_event_list:
        _OWN_LOGGER.setLevel(logging.WARNING)
    else:
        _OWN_LOGGER.setLevel(logging.NOTSET)

    if verbosity == "debug":
        _CONNECTION_LOGGER.setLevel(logging.NOTSET)
    else:
        _CONNECTION_LOGGER.setLevel(logging.WARNING)
